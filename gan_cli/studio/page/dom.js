// DOM helpers that all views share.

const OBJECT_URL_LIFETIME_MS = 60_000;

export function getElement(id) {
  return document.getElementById(id);
}

/** Return a new `tagName` element with the given DOM `properties` and `children`. */
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Make the browser save the content of `dataUrl` as `fileName`. */
export async function downloadFile(dataUrl, fileName) {
  const response = await fetch(dataUrl);
  const objectUrl = URL.createObjectURL(await response.blob());
  createElement("a", { href: objectUrl, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
}

/** Call `handleFile` with each file that the user selects in the file input `input`. */
export function onFileSelected(input, handleFile) {
  input.onchange = () => {
    if (input.files[0]) handleFile(input.files[0]);
    input.value = ""; // Otherwise, selecting the same file again would fire no change event.
  };
}

/** Call `handleFile` with each file that the user drops on the page. */
export function onFileDropped(handleFile) {
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer.files[0]) handleFile(event.dataTransfer.files[0]);
  };
}
