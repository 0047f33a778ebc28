// The paginated grid of generated samples, and the actions on the selected ones.

import { callEndpoint, enqueueTask } from "./api.js";
import { createElement, downloadFile, getElement } from "./dom.js";
import { openImage } from "./editor.js";

const PAGE_SIZE = 48; // in samples

let pageStartIndex = 0;
let selectedIndices = []; // in the order of selection

/** Attach the handlers of the gallery's controls, and load the first page. */
export function initializeGallery() {
  for (const id of ["seed-input", "truncation-input", "sample-class"]) {
    getElement(id).onchange = () => loadPage(0);
  }
  getElement("previous-page-button").onclick = () => loadPage(-PAGE_SIZE);
  getElement("next-page-button").onclick = () => loadPage(PAGE_SIZE);
  getElement("clear-selection-button").onclick = () => setSelection([]);
  getElement("edit-sample-button").onclick = editLastSelectedSample;
  getElement("save-samples-button").onclick = saveSelectedSamples;
  getElement("interpolate-button").onclick = interpolateSelectedSamples;
  loadPage(0);
}

function getSamplingFields() {
  return {
    seed: getElement("seed-input").value,
    truncation: getElement("truncation-input").value,
    label: getElement("sample-class").value,
  };
}

/** Display the page that starts `indexOffset` samples after the current one. */
function loadPage(indexOffset) {
  enqueueTask("Generating samples…", async () => {
    pageStartIndex = Math.max(0, pageStartIndex + indexOffset);
    const indices = Array.from({ length: PAGE_SIZE }, (_, position) => pageStartIndex + position);
    const result = await callEndpoint("generate_samples", { picks: indices, ...getSamplingFields() });
    getElement("sample-grid").replaceChildren(
      ...indices.map((index, position) => createSampleButton(index, result.image_urls[position])),
    );
    getElement("previous-page-button").disabled = pageStartIndex === 0;
    renderSelection();
  });
}

function createSampleButton(sampleIndex, imageUrl) {
  const image = createElement("img", { src: imageUrl, alt: "" });
  const properties = { value: sampleIndex, onclick: () => toggleSample(sampleIndex) };
  return createElement("button", properties, image, sampleIndex);
}

function toggleSample(sampleIndex) {
  if (selectedIndices.includes(sampleIndex)) {
    setSelection(selectedIndices.filter((index) => index !== sampleIndex));
  } else {
    setSelection([...selectedIndices, sampleIndex]);
  }
}

function setSelection(indices) {
  selectedIndices = indices;
  renderSelection();
}

/** Highlight the selected samples, and display the gan-sample override that selects them. */
function renderSelection() {
  for (const button of getElement("sample-grid").children) {
    button.ariaPressed = selectedIndices.includes(Number(button.value));
  }
  const isEmpty = selectedIndices.length === 0;
  getElement("selection-override").textContent = isEmpty ? "" : `picks=${selectedIndices}`;
  for (const id of ["edit-sample-button", "save-samples-button", "clear-selection-button"]) {
    getElement(id).disabled = isEmpty;
  }
  getElement("interpolate-button").disabled = selectedIndices.length < 2;
}

function editLastSelectedSample() {
  openImage("open_sample", { sample_index: selectedIndices.at(-1), ...getSamplingFields() });
}

/** Download each selected sample as a file that is named after its seed and index. */
function saveSelectedSamples() {
  enqueueTask("Saving the samples…", async () => {
    const fields = { picks: selectedIndices, ...getSamplingFields() };
    const result = await callEndpoint("save_samples", fields);
    for (const download of result.downloads) {
      await downloadFile(download.file_url, download.file_name);
    }
  });
}

function interpolateSelectedSamples() {
  enqueueTask("Interpolating…", async () => {
    const fields = { picks: selectedIndices, ...getSamplingFields() };
    const result = await callEndpoint("interpolate_samples", fields);
    getElement("animation-image").src = result.file_url;
    getElement("animation-link").href = result.file_url;
    getElement("animation-figure").hidden = false;
  });
}
