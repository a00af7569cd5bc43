// What qoemon's fixed phrases mean.

const GRADE_NAMES = { poor: "poor", fair: "fair", good: "good", unscored: "no score" };
const BLAMES = {
  sender: "Sender",
  receiver: "Receiver",
  gateway: "Gateway",
  unknown: "Unknown",
};
const { blame_details: BLAME_DETAILS, rules: RULES } = EMBEDDED;

const REASONS = {
  "no impairment": "Nothing costs this stream much.",
  "video loss": "Video packets are lost and not repaired, so the picture breaks up.",
  "audio loss": "Audio packets are lost, so speech breaks up.",
  "late audio": "Audio arrives too late to be played, so speech breaks up.",
  "low bit rate": "Few bits are sent, so the picture is likely to be soft or blocky.",
  "low frame rate": "Few frames are sent, so motion is jerky.",
  "audio codec": "The audio codec limits how good speech can sound.",
  "delay": "The delay is long enough that people talk over each other.",
  "outage": "Media is sent, and none reaches the viewer.",
  "freezes": "The picture stands still against the sender's will.",
  "low resolution": "The picture is small.",
  "lip sync": "The picture and the sound are out of step.",
  "recovery": "The call has mended, and its score is still climbing back.",

  "no media": "Nothing is being sent: the participant is muted or on hold, or has just left.",
  "too few packets": "Too little was sent to judge, as at a call's start or in silence.",
  "the picture is still": "Hardly any video is sent, as with a shared slide. That is no fault.",
  "no receiver reports": "Only the sender's reports are seen, and they say nothing of loss.",
  "downlink without readable feedback":
    "qoemon sees these packets leave, but cannot read what the receiver says of them. " +
    "The browser's statistics, or the gateway's by HEP or Janus events, would give a score.",
  "qoemon dropped input": "qoemon itself missed packets, so their absence is not held against the call.",
};

const PICTURE_STATUSES = {
  "scored from a keyframe": "Only keyframes are decoded, so damage between them does not show.",
  "waiting for a keyframe": "Decoding can start only at a keyframe, and none has come lately.",
  "waiting for its turn": "The decoders' CPU budget is spent on other streams.",
  "no recent frames": "The sender has sent no new frames.",
  "no parameter sets": "Keyframes come without SPS and PPS, and no SDP gave them.",
  "cannot be decoded": "The decoder refused the frames, most likely because of loss.",
  "too small or blank to judge": "The frame is tiny or has no detail, as with a covered camera.",
  "frames too large": "The frames are past qoemon's size limits.",
  "decoder failed": "The decoder process keeps failing. qoemon's log says more.",
  "payload is encrypted or of an unknown codec": "The video is encrypted, or in an unknown codec.",
  "the capture holds headers only": "The packets were cut short when they were captured.",
  "no RTP is seen": "The stream is known from reports alone.",
  "end-to-end encrypted": "The video is encrypted end to end. The MOS still holds.",
  "picture scores are off": "Picture scores are turned off.",
};

const PICTURE_CAUSES = {
  "damaged picture": "Coding, scaling or loss has spoilt the decoded picture.",
  "small picture": "It is sent small, as a thumbnail is, and no link forced it down.",
  "camera": "The picture left the camera dim or soft. That is not the network.",
};

/** Janus's words for an ordinary hang-up read like faults. */
const HANG_UPS = new Set(["DTLS alert", "Close PC", "BYE"]);

const MARKS = {
  estimated: "Loss at the receiver was inferred, not counted.",
  "audio alone": "There is no moving video, so the E-model scores the audio by itself.",
  extrapolated: "The model was not trained on such values. Trust the score less.",
};

const FEATURES = {
  video_loss_ratio: "Video packets lost",
  frame_loss_ratio: "Frames lost",
  worst_second_frame_loss_ratio: "Frames lost, worst second",
  broken_picture_ratio: "Time with a broken picture",
  audio_loss_ratio: "Audio packets lost",
  worst_second_audio_loss_ratio: "Audio lost, worst second",
  video_bitrate: "Video bit rate",
  mean_frame_bytes: "Mean frame size",
  frame_rate: "Frames sent",
  frozen_ratio: "Time frozen",
  moving_frame_rate: "Frames shown between freezes",
  concealed_ratio: "Sound concealed",
  network_loss_ratio: "Packets lost before repair",
  jitter_seconds: "Jitter",
  delay_seconds: "Delay",
  enlargement: "Picture enlarged on screen",
  bitrate_shortfall: "Best bit rate, over this one",
  frame_shortfall: "Frames missing",
  bitrate_as_720p: "Bit rate, scaled to 720p",
  codec_generation: "Codec",
  coarseness: "Quantiser, of its range",
  repairs: "Freezes on loss",
  size_known: "Picture size is known",
  freezes_known: "Freezes can be seen",
  screen: "Shared screen",
  strain: "Strain on the link",
  limited: "Sender says it is limited",
  bitrate_drop: "Last bit rate, over this one",
  keyframe_requests: "Keyframes asked for",
  recent_loss_ratio: "Packets lost lately",
  recent_frozen_ratio: "Time frozen lately",
  recent_jitter_seconds: "Jitter lately",
  recent_keyframe_requests: "Keyframes asked for lately",
};
const CODEC_GENERATIONS = ["like H.264", "like VP9", "like AV1"];

const VERDICT_LABELS = { what: "What happened", why: "Whose fault", try: "What to try", fine: "What was fine", note: "Note" };

/** How to bring calls to each way in, by the name of its setting. */
const WAYS_IN = {
  rtp: ["RTP and RTCP on UDP", "Have the gateway mirror or forward its media there."],
  capture: ["Packets on the interface", "Make a call through the gateway on this host, and check that it uses this interface."],
  hep: ["HEP on", "Point the HEP agent of Kamailio or rtpengine at it."],
  janus_events: ["Janus's events on", "Set it as the backend of Janus's sample event handler."],
  mediasoup: ["mediasoup's events on", "Add qoemon's Node module to the application."],
  client_stats: ["Browsers' statistics on", "Load qoemon.js from it in your page, and watch each connection. Jitsi and LiveKit can post there too."],
};

const IDENTITY_FIELDS = {
  cname: "CNAME",
  sender: "From",
  receiver: "To",
};
