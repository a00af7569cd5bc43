export interface Options {
  /** Where qoemon listens: `http://127.0.0.1:9980` by default. With null, only `file` is written. */
  url?: string | null;
  /** qoemon's `mediasoup_secret`. */
  secret?: string;
  /** This gateway's name: the host's by default. */
  server?: string;
  /** Each post is appended to this file, for `qoemon analyze`. */
  file?: string;
  /** Whether to forward video, which is not encrypted. By default, only over loopback. */
  pictures?: boolean;
  /** How many getStats() calls may be made: 800 by default. */
  requestsPerSecond?: number;
  /** Stands in for the appData of a router, a transport or a producer. */
  identify?: (object: { id: string; appData: any }) => object | undefined;
}

/** Call it before `createWorker()`. It never throws. */
export function watch(mediasoup: { observer: object }, options?: Options): { close(): void };
