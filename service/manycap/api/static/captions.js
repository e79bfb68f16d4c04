// A caption's row: its words, each of which shows its attention map, and its Copy button.

import { copyOnClick } from "./copy.js";
import { hideAttention, showAttention } from "./photo.js";

const STEPS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };
const maps = new WeakMap();

export function captionRow(caption) {
  const row = document.getElementById("caption").content.cloneNode(true);
  const text = row.querySelector(".text");
  text.append(...caption.attention.flatMap((entry) => [" ", wordElement(entry)]).slice(1));
  text.firstElementChild.tabIndex = 0; // One tab stop a caption; the arrows do the rest.
  const button = row.querySelector(".copy");
  button.ariaLabel = `Copy: ${caption.text}`;
  copyOnClick(button, text);
  row.querySelector(".factual").hidden = !caption.factual;
  row.querySelector(".factual span").textContent = caption.factual ?? "";
  return row;
}

function wordElement({ word, map }) {
  const element = document.createElement("span");
  Object.assign(element, { className: "word", textContent: word, tabIndex: -1 });
  maps.set(element, map);
  element.onpointerenter = element.onfocus = () => attendTo(element);
  element.onpointerleave = () => attendTo(document.activeElement);
  element.onblur = () => attendTo(null);
  element.onkeydown = (event) => {
    if (event.key in STEPS && !event.altKey && !event.metaKey) {
      event.preventDefault();
      element[STEPS[event.key]]?.focus();
    }
  };
  return element;
}

function attendTo(element) {
  document.querySelector(".word.attended")?.classList.remove("attended");
  if (!maps.has(element)) return hideAttention();
  element.classList.add("attended");
  showAttention(maps.get(element));
}
