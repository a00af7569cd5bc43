// A camera, a microphone and a screen. Chromium plays files as its devices, and shares its tab.
// Firefox's fake devices give only a plain colour and a tone, so it draws and plays its own.
const isFirefox = navigator.userAgent.includes("Firefox");

function newCanvas(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height });
}

function drawnCamera({ width, height, frame_rate }) {
  const scene = newCanvas(2 * width, 2 * height).getContext("2d");
  for (let spot = 0; spot < width * 10; spot++) {
    scene.fillStyle = `hsl(${Math.random() * 360} 40% ${Math.random() * 100}%)`;
    scene.fillRect(Math.random() * 2 * width, Math.random() * 2 * height, 14, 14);
  }
  const view = newCanvas(width, height).getContext("2d");
  setInterval(() => {
    const turn = performance.now() / 1500;
    const [left, top] = [(Math.sin(turn) - 1) * width / 2, (Math.cos(turn) - 1) * height / 2];
    view.drawImage(scene.canvas, left, top);
  }, 1000 / frame_rate);
  return view.canvas.captureStream().getVideoTracks()[0];
}

async function playedSpeech() {
  const player = Object.assign(new Audio("speech.wav"), { loop: true });
  await new Promise((resolve) => (player.oncanplaythrough = resolve));
  const stream = player.mozCaptureStream();
  await player.play();
  return stream.getAudioTracks()[0];
}

async function openDevices(media) {
  if (isFirefox) return [await playedSpeech(), drawnCamera(media)];
  const stream = await navigator.mediaDevices.getUserMedia({
    audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false },
    video: { width: media.width, height: media.height, frameRate: media.frame_rate },
  });
  return [stream.getAudioTracks()[0], stream.getVideoTracks()[0]];
}

const slide = newCanvas(960, 540).getContext("2d");

function nextSlide() {
  slide.fillStyle = "white";
  slide.fillRect(0, 0, 960, 540);
  slide.fillStyle = "black";
  slide.font = "28px sans-serif";
  for (let line = 1; line < 12; line++) slide.fillText(crypto.randomUUID(), 60, 45 * line);
}

async function openScreen() {
  document.body.append(slide.canvas);
  const stream = isFirefox
    ? slide.canvas.captureStream()
    : await navigator.mediaDevices.getDisplayMedia({ video: { frameRate: 5 }, preferCurrentTab: true });
  nextSlide();
  return stream.getVideoTracks()[0];
}
