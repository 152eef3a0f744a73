// The Live tab. A frame is taken only when the last answer is done, so there is never a backlog.

import { openDevice } from "./capture.js";
import { rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { Moments } from "./moments.js";
import { keepText } from "./places.js";
import { choosePreset, replaceText } from "./presets.js";
import { call } from "./server.js";
import { settings } from "./settings.js";
import { create, on, showText, state } from "./state.js";

const AFTER_FAILURE_MS = 3000;
const MIN_FRAME_MS = 500;
const POLL_MS = 120;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns a frame's longest side. A camera's is one tile, so that answers keep up; a screen has small print. */
const maxSideFor = (source) => (source === "screen" || settings().detail === "high" ? 2048 : 512);

/** Returns what the video shows now, as a data URL. */
function newestFrame(video, maxSide) {
  const scale = Math.min(1, maxSide / Math.max(video.videoWidth, video.videoHeight));
  const canvas = create("canvas", { width: video.videoWidth * scale, height: video.videoHeight * scale });
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.88);
}

export function mount({ element }) {
  const find = (selector) => element.querySelector(selector);
  const video = find("video");
  const question = find("textarea");
  const status = find("[role=status]");
  const sourceButtons = element.querySelectorAll("[data-source]");
  const complain = (text) => showText(find(".problem"), text);
  const moments = new Moments(find("#moments"), complain);
  let stream = null;

  /** Closes the device in use, and shows `next` instead, which may be null. */
  function setStream(next) {
    for (const track of stream?.getTracks() ?? []) track.stop();
    stream = next;
    video.srcObject = next;
    video.hidden = !next;
    find("#live-stop").hidden = !next;
    for (const button of sourceButtons) {
      const isUnavailable = button.dataset.source === "screen" && !navigator.mediaDevices?.getDisplayMedia;
      button.hidden = Boolean(next) || isUnavailable;
    }
    status.textContent = "";
    if (state.view === "live") rescueFocus(find("#live-stop"), find("[data-source=camera]"));
  }

  function stop() {
    if (!stream) return;
    setStream(null);
    call("live-stop").catch(() => {});
  }

  /** Waits while the user is choosing a row of the list, unless the stream is closed. */
  async function whileHeld(own) {
    while (moments.isHeld && stream === own) {
      status.textContent = t("Paused while you choose an answer");
      await pause(POLL_MS);
    }
  }

  /** Asks about the newest frame, and shows the answer as it grows. `own` is the stream that the frame is from. */
  async function answerFrame(own, source) {
    const frame = newestFrame(video, maxSideFor(source));
    const id = await call("live-look", { frame: frame.split(",")[1], text: question.value });
    if (stream !== own) {
      if (!stream) await call("live-stop"); // Stop was pressed before the server had this frame
      return;
    }
    const ending = Promise.withResolvers();
    let paragraph;
    let answer;
    try {
      do {
        await pause(POLL_MS);
        answer = await call("live-answer", { message: id });
        if (answer.status !== "running") ending.resolve();
        await whileHeld(own);
        if (stream === own) status.textContent = answer.progress;
        if (!answer.text) continue;
        if (!paragraph) moments.expireAfter(answer.lifetime);
        paragraph ??= moments.add(id, frame, ending.promise);
        paragraph.textContent = answer.text;
      } while (answer.status === "running");
    } finally {
      ending.resolve();
    }
    if (answer.error) throw new Error(answer.error);
  }

  /** Opens the camera or the screen, and answers one frame after another until it is closed. A failure only delays. */
  async function run(source) {
    complain("");
    const own = await openDevice(source);
    if (state.view !== "live") {
      for (const track of own.getTracks()) track.stop(); // the user left while the browser was asking
      return;
    }
    setStream(own);
    own.getVideoTracks()[0].onended = stop;
    await video.play();
    let hasFailed = false;
    while (stream === own) {
      const minWait = pause(Math.max(MIN_FRAME_MS, state.pace * 1000));
      try {
        if (question.value.trim()) await answerFrame(own, source);
        if (hasFailed) complain("");
        hasFailed = false;
      } catch (error) {
        hasFailed = !error.retryAfter;
        if (hasFailed) complain(error.message);
        if (stream === own) status.textContent = hasFailed ? t("Trying again…") : error.message;
        await pause(hasFailed ? AFTER_FAILURE_MS : error.retryAfter * 1000);
      }
      await minWait;
      await whileHeld(own);
    }
  }

  for (const button of sourceButtons) {
    button.onclick = async () => {
      try {
        await run(button.dataset.source);
      } catch (error) {
        stop();
        complain(error.message);
      }
    };
  }
  find("#live-stop").onclick = stop;
  keepText("live", question);
  find("[data-presets]").onclick = () => {
    choosePreset(question.value, (text) => replaceText(question, text));
  };
  on("view", (view) => {
    if (view !== "live") stop();
  });
  setStream(null);
}
