// WHIP to publish, and WHEP to watch, with a connection for each feed.
async function join(given) {
  settings = given;
}

async function exchange(name, path) {
  const headers = { "Content-Type": "application/sdp" };
  const body = (await describe(name)).sdp;
  const response = await fetch(`${settings.url}/${path}`, { method: "POST", headers, body });
  return response.ok ? { type: "answer", sdp: await response.text() } : null;
}

async function publish() {
  const connection = await connectDevices();
  const isChosen = ({ mimeType }) => [settings.media.codec, "rtx"].includes(mimeType.toLowerCase().slice(6));
  connection.getTransceivers()[1]?.setCodecPreferences(RTCRtpReceiver.getCapabilities("video").codecs.filter(isChosen));
  await connection.setRemoteDescription(withDtx(await exchange("pub", `${settings.name}/whip`)));
  await connected(connection);
  return settings.name;
}

async function watch(feeds) {
  for (const from of feeds) {
    const connection = connect(`sub-${from}`);
    const labels = settings.media.video ? ["audio", "video"] : ["audio"];
    connection.ontrack = play;
    for (const kind of labels) connection.addTransceiver(kind, { direction: "recvonly" });
    // A feed can be read only once MediaMTX has seen all of its tracks.
    let answer;
    while (!(answer = await exchange(`sub-${from}`, `${from}/whep`))) await new Promise((go) => setTimeout(go, 300));
    await connection.setRemoteDescription(answer);
    await connected(connection);
    received.push(...labels.map((label, index) => ({ from, label, ssrc: ssrcsIn(answer.sdp)[index] })));
  }
}
