// The panel that edits one image, with its undo history.

import { callEndpoint, enqueueTask } from "./api.js";
import { initializeBrush } from "./brush.js";
import { createElement, downloadFile, getElement, onFileDropped, onFileSelected } from "./dom.js";

// Each state has the `versionId` and the `previewUrl` that are displayed, the slider `amounts`,
// and the `baseVersionId` to which those amounts are relative.
let undoStack = [];
let sliders = [];
let isSliderPreviewQueued = false;

/** Create `directionCount` sliders and attach the handlers of all editing controls. */
export function initializeEditor(directionCount) {
  sliders = Array.from({ length: directionCount }, () =>
    createElement("input", { type: "range", min: -4, max: 4, step: 0.1, value: 0 }),
  );
  const sliderPanel = getElement("direction-sliders");
  sliderPanel.append(
    ...sliders.map((slider, index) => createElement("label", {}, `Direction ${index}`, slider)),
  );
  sliderPanel.oninput = previewSliders;
  sliderPanel.onchange = commitSliders;

  const openPhoto = (file) => openImage("open_image", { file });
  onFileSelected(getElement("open-input"), openPhoto);
  onFileDropped(openPhoto);
  onFileSelected(getElement("blend-input"), blendWithPhoto);
  initializeBrush(applyStroke);
  getElement("target-class").onchange = changeClass;
  getElement("undo-button").onclick = undoEdit;
  getElement("save-button").onclick = saveImage;
}

/** Open an upload or a sample through `endpoint`, and start a new undo history for it. */
export function openImage(endpoint, fields) {
  enqueueTask("Opening the image…", async () => {
    const result = await callEndpoint(endpoint, fields);
    undoStack = [];
    pushVersion(result);
    const warning = getElement("distribution-warning");
    warning.textContent = result.warning;
    warning.hidden = !result.warning;
    getElement("editor-placeholder").hidden = true;
    getElement("image-container").hidden = false;
    getElement("edit-controls").disabled = false;
    getElement("save-button").disabled = false;
  });
}

function getCurrentState() {
  return undoStack.at(-1);
}

function getSliderAmounts() {
  return sliders.map((slider) => slider.value);
}

function renderPreview() {
  getElement("preview-image").src = getCurrentState().previewUrl;
  getElement("undo-button").disabled = undoStack.length < 2;
}

function renderSliders() {
  sliders.forEach((slider, index) => {
    slider.value = getCurrentState().amounts[index] ?? 0;
  });
}

/** Make the version in the server's `result` the current state, with all sliders at zero. */
function pushVersion(result) {
  undoStack.push({
    versionId: result.version_id,
    baseVersionId: result.version_id,
    previewUrl: result.preview_url,
    amounts: [],
  });
  renderPreview();
  renderSliders();
}

/** Apply the edit `endpoint` to the current version. Call it only inside a queued task. */
async function applyEdit(endpoint, fields) {
  pushVersion(await callEndpoint(endpoint, { version_id: getCurrentState().versionId, ...fields }));
}

/** Preview the slider positions. At most one preview is queued, and it reads the newest values. */
function previewSliders() {
  if (isSliderPreviewQueued) return;
  isSliderPreviewQueued = true;
  enqueueTask("", async () => {
    isSliderPreviewQueued = false;
    const result = await callEndpoint("move_latent", {
      version_id: getCurrentState().baseVersionId,
      amounts: getSliderAmounts(),
      commit: false,
    });
    getElement("preview-image").src = result.preview_url;
  });
}

/** Add the slider positions to the history. The sliders stay as they are: one may be in use. */
function commitSliders() {
  const amounts = getSliderAmounts();
  enqueueTask("", async () => {
    const { baseVersionId } = getCurrentState();
    const result = await callEndpoint("move_latent", { version_id: baseVersionId, amounts });
    undoStack.push({
      versionId: result.version_id,
      baseVersionId,
      previewUrl: result.preview_url,
      amounts,
    });
    renderPreview();
  });
}

function applyStroke(isMask, blobPromise) {
  const endpoint = isMask ? "inpaint_region" : "paint_strokes";
  enqueueTask("Applying the stroke…", async () => applyEdit(endpoint, { file: await blobPromise }));
}

function blendWithPhoto(file) {
  const amount = getElement("blend-amount").value;
  enqueueTask("Inverting the second photo…", () => applyEdit("blend_images", { file, amount }));
}

function changeClass({ target: classSelect }) {
  const label = classSelect.value;
  classSelect.value = "";
  if (label) enqueueTask("Changing the class…", () => applyEdit("change_class", { label }));
}

function undoEdit() {
  enqueueTask("", () => {
    if (undoStack.length > 1) undoStack.pop();
    renderPreview();
    renderSliders();
  });
}

function saveImage() {
  enqueueTask("Applying the edits at full size…", async () => {
    const result = await callEndpoint("save_image", { version_id: getCurrentState().versionId });
    await downloadFile(result.file_url, result.file_name);
  });
}
