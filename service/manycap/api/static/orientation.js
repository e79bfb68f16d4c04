// Browsers apply EXIF orientation, except that Chromium ignores a WebP's. The server applies it.

const ORIENTATION_TAG = 0x112;
// By EXIF orientation: the matrix that turns a picture about its centre.
const TURNS = {
  1: [1, 0, 0, 1],
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};

/** The decoded picture, and the turn that it still needs to be upright. */
export async function decode(file) {
  const { blob, orientation } = (await withoutWebpExif(file).catch(() => null)) ?? { blob: file };
  return { bitmap: await createImageBitmap(blob), turn: TURNS[orientation] ?? TURNS[1] };
}

/** Renames the EXIF chunk, so that no browser turns the picture as well. */
async function withoutWebpExif(file) {
  if ((await file.slice(8, 12).text()) !== "WEBP") return null;
  const bytes = await file.arrayBuffer();
  const nameAt = (at) => String.fromCharCode(...new Uint8Array(bytes, at, 4));
  for (let at = 12; at < bytes.byteLength; ) {
    const size = new DataView(bytes).getUint32(at + 4, true);
    if (nameAt(at) === "EXIF") {
      const start = at + (nameAt(at + 8) === "Exif" ? 14 : 8); // Some keep JPEG's prefix.
      const blob = new Blob([file.slice(0, at), "JUNK", file.slice(at + 4)]);
      return { blob, orientation: orientationIn(new DataView(bytes, start)) };
    }
    at += 8 + size + (size % 2);
  }
  return null;
}

function orientationIn(tiff) {
  const little = tiff.getUint8(0) === "I".charCodeAt();
  const directory = tiff.getUint32(4, little);
  for (let entry = 0; entry < tiff.getUint16(directory, little); entry++) {
    const at = directory + 2 + 12 * entry;
    if (tiff.getUint16(at, little) === ORIENTATION_TAG) return tiff.getUint16(at + 8, little);
  }
  return 1;
}
