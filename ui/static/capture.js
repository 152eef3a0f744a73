// The camera and the microphone. What they take becomes an ordinary attachment.

import { confirmed } from "./dialogs.js";
import { t } from "./language.js";
import { create } from "./state.js";
import { clock } from "./times.js";

const REFUSALS = {
  NotAllowedError: t("The browser did not allow it. Allow it for this site, next to the address bar."),
  NotFoundError: t("None was found on this device."),
  NotReadableError: t("Another program is using it."),
};
const NEEDS_HTTPS = {
  camera: t("Browsers offer the camera only on localhost or over HTTPS."),
  microphone: t("Browsers offer the microphone only on localhost or over HTTPS."),
  screen: t("Browsers offer the screen only on localhost or over HTTPS."),
};
const UNUSABLE = {
  camera: (reason) => t("The camera cannot be used. {reason}", { reason }),
  microphone: (reason) => t("The microphone cannot be used. {reason}", { reason }),
  screen: (reason) => t("The screen cannot be used. {reason}", { reason }),
};

let dialog;

export function mountCapture(element) {
  dialog = element;
}

/** Resolves to a stream from the "camera", the "microphone" or the "screen". A refusal says what to do about it. */
export async function openDevice(device) {
  if (!navigator.mediaDevices) throw new Error(NEEDS_HTTPS[device]);
  try {
    const camera = { facingMode: "environment", width: { ideal: 1920 } };
    if (device === "screen") return await navigator.mediaDevices.getDisplayMedia({ video: true });
    return await navigator.mediaDevices.getUserMedia(device === "camera" ? { video: camera } : { audio: true });
  } catch (error) {
    throw new Error(UNUSABLE[device](REFUSALS[error.name] ?? error.message));
  }
}

/** Opens the dialog on the camera, or with no `video` on the microphone. `attach` gets the File that was taken. */
export async function capture({ video }, attach) {
  const stream = await openDevice(video ? "camera" : "microphone");
  const screen = dialog.querySelector("video");
  const timer = dialog.querySelector(".clock");
  const record = dialog.querySelector("[data-record]");
  const photo = dialog.querySelector("[data-photo]");
  let recorder;
  let ticking;

  function releaseDevices() {
    clearInterval(ticking);
    for (const track of stream.getTracks()) track.stop();
  }

  /** Attaches what was taken. If the dialog was closed in mid-recording, it asks first. */
  async function finish(blob, name) {
    if (dialog.open) dialog.close();
    else if (await confirmed(t("Discard what was recorded?"), t("Discard"), t("Attach it"))) return;
    attach(new File([blob], name));
  }

  async function startRecording() {
    record.disabled = true;
    // A clip without sound is still a clip.
    const voice = video && (await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => null));
    if (voice) stream.addTrack(voice.getAudioTracks()[0]);
    if (!dialog.open) {
      releaseDevices(); // it was closed while the browser asked for the microphone
      return;
    }
    const began = Date.now();
    recorder = new MediaRecorder(stream);
    recorder.ondataavailable = ({ data }) => {
      const extension = data.type.includes("mp4") ? "mp4" : "webm";
      if (data.size) finish(data, `${video ? "clip" : "recording"}.${extension}`);
    };
    recorder.start();
    ticking = setInterval(() => {
      const seconds = Math.floor((Date.now() - began) / 1000);
      timer.textContent = t("Recording {time}", { time: clock(seconds) });
    }, 200);
    Object.assign(record, { textContent: t("Stop and attach"), className: "solid", disabled: false });
    record.focus();
    photo.hidden = true;
  }

  dialog.querySelector("h2").textContent = video ? t("Camera") : t("Microphone");
  Object.assign(screen, { srcObject: stream, hidden: !video, muted: true });
  Object.assign(record, { textContent: t("Record a clip"), className: "plain", disabled: false });
  timer.textContent = "";
  photo.hidden = !video;
  record.onclick = () => {
    if (recorder) recorder.stop();
    else startRecording();
  };
  photo.onclick = async () => {
    await screen.play();
    const canvas = create("canvas", { width: screen.videoWidth, height: screen.videoHeight });
    canvas.getContext("2d").drawImage(screen, 0, 0);
    canvas.toBlob((blob) => finish(blob, "photo.jpg"), "image/jpeg", 0.92);
  };
  dialog.onclose = releaseDevices;
  dialog.showModal();
  if (!video) await startRecording();
}
