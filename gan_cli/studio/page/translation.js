// The view for translation models, which displays an image beside its translation.

import { callEndpoint, enqueueTask } from "./api.js";
import { downloadFile, getElement, onFileDropped, onFileSelected } from "./dom.js";

let inputFile;
let lastResult;

/** Offer `directions`, such as "a_to_b", attach the handlers, and display the view. */
export function initializeTranslationView(directions) {
  const directionSelect = getElement("translation-direction");
  directionSelect.append(...directions.map((name) => new Option(name.replaceAll("_", " "), name)));
  directionSelect.onchange = translateInputFile;
  onFileSelected(getElement("translation-input"), setInputFile);
  onFileDropped(setInputFile);
  getElement("save-translation-button").onclick = () =>
    downloadFile(lastResult.file_url, lastResult.file_name);
  getElement("translation-view").hidden = false;
}

function setInputFile(file) {
  inputFile = file;
  translateInputFile();
}

function translateInputFile() {
  if (!inputFile) return;
  enqueueTask("Translating…", async () => {
    const direction = getElement("translation-direction").value;
    lastResult = await callEndpoint("translate_image", { file: inputFile, direction });
    getElement("translation-input-image").src = lastResult.input_url;
    getElement("translation-output-image").src = lastResult.output_url;
    getElement("translation-placeholder").hidden = true;
    getElement("translation-images").hidden = false;
    getElement("save-translation-button").disabled = false;
  });
}
