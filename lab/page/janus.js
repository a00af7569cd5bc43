// As much of Janus's HTTP interface as a videoroom needs.
class Janus {
  waiting = new Map();

  static async connect(url, secret) {
    const janus = Object.assign(new Janus(), { url, secret });
    janus.url += `/${(await janus.post("", { janus: "create" })).data.id}`;
    janus.listen();
    return janus;
  }

  async post(path, message) {
    const body = JSON.stringify({ transaction: "t", apisecret: this.secret, ...message });
    return (await fetch(this.url + path, { method: "POST", body })).json();
  }

  async listen() {
    for (;;) {
      const event = await (await fetch(`${this.url}?apisecret=${this.secret}`, { cache: "no-store" })).json();
      if (event.janus === "error") return;
      this.waiting.get(event.transaction)?.(event);
    }
  }

  async attach(opaque_id) {
    const plugin = "janus.plugin.videoroom";
    return `/${(await this.post("", { janus: "attach", plugin, opaque_id })).data.id}`;
  }

  async ask(handle, body, jsep) {
    const transaction = crypto.randomUUID();
    const answered = new Promise((resolve) => this.waiting.set(transaction, resolve));
    const taken = await this.post(handle, { janus: "message", transaction, body, jsep });
    if (taken.error) throw new Error(taken.error.reason);
    const event = await answered;
    if (event.plugindata.data.error) throw new Error(event.plugindata.data.error);
    return { ...event.plugindata.data, jsep: event.jsep };
  }
}
