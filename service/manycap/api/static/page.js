// Takes a photo and the options, asks the server, and shows its reply.

import { captionRow } from "./captions.js";
import { copyOnClick } from "./copy.js";
import { hideAttention, showPhoto } from "./photo.js";
import { curlLine, getCaptions, getInfo } from "./service.js";

const LOW_CONFIDENCE = 0.5;

const byId = (id) => document.getElementById(id);
let photo, request, info;

async function loadInfo() {
  const loaded = await getInfo();
  if (info) return;
  info = loaded;
  byId("terms").textContent = info.terms;
  byId("model").textContent = `${info.model} · version ${info.version}`;
  byId("count").max = info.limits.max_n;
  byId("key-field").hidden = !info.needs_key;
  byId("styles").hidden = !info.styles.length;
  for (const style of info.styles) {
    const choice = byId("style-choice").content.cloneNode(true);
    choice.querySelector("input").value = style;
    choice.querySelector("label").append(style);
    byId("styles").append(choice);
  }
}

function choose(file) {
  if (!file) return;
  photo = file;
  byId("name").textContent = file.name;
  byId("invitation").hidden = byId("preamble").hidden = byId("result").hidden = true;
  byId("frame").hidden = byId("chosen").hidden = false;
  showPhoto(file);
  caption();
}

async function caption() {
  if (!photo) return;
  request?.abort();
  const { signal } = (request = new AbortController());
  const style = new FormData(byId("options")).get("style");
  const query = { n: byId("count").value || 1, ...(style && { style }) };
  showState({ status: "Captioning…", busy: true });
  try {
    if (!info) await loadInfo();
    checkSize(photo);
    const answer = await getCaptions(photo, query, byId("key").value.trim(), signal);
    if (!signal.aborted) showAnswer(answer, query);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

/** A browser would send the whole file before it read the server's refusal. */
function checkSize(file) {
  const limit = info.limits.max_body_bytes;
  if (file.size > limit) {
    const bytes = limit.toLocaleString("en");
    throw new Error(`The file is over the limit of ${bytes} bytes. Choose a smaller one.`);
  }
}

function showAnswer({ reply, elapsed, working }, query) {
  const count = reply.captions.length;
  const asked = count < query.n ? ` of ${query.n}` : "";
  const facts = [
    `${count}${asked} caption${Number(query.n) === 1 ? "" : "s"} in ${Math.round(elapsed)} ms`,
    working && `${Math.round(working)} ms of it on the ${info.device === "cuda" ? "GPU" : "CPU"}`,
    `confidence ${Math.floor(100 * reply.confidence)}%`,
  ];
  byId("captions").replaceChildren(...reply.captions.map(captionRow));
  byId("doubt").hidden = reply.confidence >= LOW_CONFIDENCE;
  byId("curl").textContent = curlLine(photo.name, { ...query, seed: reply.seed }, info.needs_key);
  byId("result").hidden = false;
  showState({ status: facts.filter(Boolean).join(" · ") });
}

function showError({ message, status }) {
  byId("result").hidden = true;
  if (status === 401 && info?.needs_key) {
    byId("key").focus();
    message = "The API key is missing or wrong. Type it above and press Enter.";
  }
  showState({ error: message });
}

function showState({ status = "", error = "", busy = false }) {
  hideAttention();
  byId("status").textContent = status;
  byId("error").textContent = error;
  byId("result").ariaBusy = busy;
}

byId("file").addEventListener("change", ({ target }) => {
  choose(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
byId("count").addEventListener("input", ({ target }) => target.value && caption());
byId("styles").addEventListener("change", caption);
byId("options").addEventListener("submit", (event) => {
  event.preventDefault();
  if (photo) caption();
  else byId("file").click();
});
addEventListener("paste", (event) => choose(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  if (file) choose(file);
  else byId("error").textContent = "That is not a file. Save the photo, or copy and paste it.";
});
copyOnClick(byId("copy-curl"), byId("curl"));
loadInfo().catch(showError);
