// The entry point of the page. It displays the view that suits the model.

import { enqueueTask, fetchModelDescription } from "./api.js";
import { getElement } from "./dom.js";
import { initializeEditor } from "./editor.js";
import { initializeGallery } from "./gallery.js";
import { initializeTranslationView } from "./translation.js";

/** Fill the class selectors, set up the editor and the gallery, and display the view. */
function initializeEditingView(classNames, directionCount) {
  for (const selector of document.querySelectorAll(".class-selector")) {
    selector.hidden = classNames.length === 0;
    selector.querySelector("select").append(...classNames.map((name) => new Option(name, name)));
  }
  initializeEditor(directionCount);
  initializeGallery();
  getElement("editing-view").hidden = false;
}

enqueueTask("Loading…", async () => {
  const description = await fetchModelDescription();
  if (description.translation_directions) {
    initializeTranslationView(description.translation_directions);
  } else {
    initializeEditingView(description.class_names, description.direction_count);
  }
});
