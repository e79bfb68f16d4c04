export function copyOnClick(button, source) {
  let timer;
  button.addEventListener("click", async () => {
    const outcome = (await copy(source)) ? "Copied" : "Press Ctrl+C";
    const announcement = document.getElementById("copied");
    button.textContent = announcement.textContent = outcome;
    clearTimeout(timer);
    timer = setTimeout(() => {
      button.textContent = "Copy";
      announcement.textContent = "";
    }, 1500);
  });
}

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    return true;
  } catch {
    // Plain http has no navigator.clipboard. If this fails too, the text stays selected.
    const withoutFormatting = (event) => {
      event.clipboardData.setData("text/plain", source.textContent);
      event.preventDefault();
    };
    getSelection().selectAllChildren(source);
    document.addEventListener("copy", withoutFormatting);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", withoutFormatting);
    if (copied) getSelection().removeAllRanges();
    return copied;
  }
}
