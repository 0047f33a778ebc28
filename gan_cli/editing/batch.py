"""Applying one edit to a photo or to every photo in a directory, for gan-edit."""

from collections.abc import Callable
from pathlib import Path

from gan_cli.config.requests import EditRequest
from gan_cli.editing.editor import Edit, Editor, create_editor
from gan_cli.editing.inpainting import render_mask
from gan_cli.editing.inversion import Inversion
from gan_cli.editing.out_of_distribution import OUT_OF_DISTRIBUTION_WARNING
from gan_cli.editing.overlays import validate_overlay_shape
from gan_cli.editing.preprocessing import render_original
from gan_cli.editing.strokes import render_stroke_layer
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.encode import can_store
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import Raster
from gan_cli.inference.image_files import InputFiles, transform_files
from gan_cli.inference.image_input import decode_single_file
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.output_paths import PHOTO_DESCRIPTION, OutputPaths, names_file
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_count, format_path
from gan_cli.utils.log import logger, prefix_messages

# The default of `amount=` for each edit key. For `direction`, it is in standard deviations.
DEFAULT_AMOUNTS = {"direction": 2.0, "label": 1.0, "toward": 0.5, "paint": 1.0}

EditFunction = Callable[[Raster], Edit]


def edit_files(model: TrainedModel, request: EditRequest) -> None:
    """Run gan-edit: edit the photo, directory or zip archive `request.input` with `model`."""
    editor = create_editor(model)
    labels = model.resolve_labels(request.label)
    inputs = InputFiles.find(to_absolute_path(request.input), editor.decode_options)
    output_path = _resolve_output_path(request, inputs)
    output_paths = _plan_output_files(request, inputs, output_path)
    edit_photo = _create_edit_function(editor, request, labels)

    def transform_page(page: DecodedPage, decode_options: DecodeOptions) -> Raster:
        original = render_original(page, decode_options)
        if request.is_preview:
            return editor.render_direction_preview(_invert_and_warn(editor, original), original)
        edit = edit_photo(original)
        if request.detail:
            return edit.apply_to(original)
        return editor.render_generated_image(edit, original)

    written_paths = transform_files(inputs, output_paths, editor.decode_options, transform_page)
    if not written_paths:
        raise UserError(f"input={request.input} contains no readable image.")
    noun = "direction preview" if request.is_preview else "image"
    location = written_paths[0] if inputs.is_single_file else output_path
    logger.info(f"Wrote {format_count(len(written_paths), noun)} to {format_path(location)}")


def _resolve_output_path(request: EditRequest, inputs: InputFiles) -> Path:
    """Return the absolute path of `out=`, or its default in the working directory."""
    if request.out:
        return to_absolute_path(request.out)
    name = "directions" if request.is_preview else "edited"
    return to_absolute_path(f"{name}_{inputs.names[0]}" if inputs.is_single_file else name)


def _plan_output_files(request: EditRequest, inputs: InputFiles, output_path: Path) -> OutputPaths:
    """Return the output file of each input file. `output_path` is one file or a directory."""
    is_fixed = bool(request.out) and names_file(output_path)
    if is_fixed and not inputs.is_single_file:
        raise UserError(
            f"input={request.input} has several images, so out={request.out} must be a directory."
        )
    if is_fixed and not can_store(output_path.suffix, PHOTO_DESCRIPTION):
        raise UserError(
            f"out={request.out} is not a writable image format. Use .png, .tif or .jpg."
        )
    if is_fixed or (inputs.is_single_file and not request.out):
        preferred_paths = {inputs.names[0]: output_path}
    else:
        preferred_paths = inputs.map_to_directory(output_path)
    auxiliary_inputs = (request.toward, request.paint, request.fill)
    auxiliary_paths = [to_absolute_path(path) for path in auxiliary_inputs if path]
    return OutputPaths(
        preferred_paths,
        protected_paths=inputs.paths + auxiliary_paths,
        overwrite=request.overwrite,
        is_fixed=is_fixed,
    )


def _create_edit_function(
    editor: Editor, request: EditRequest, labels: list[int] | None
) -> EditFunction:
    """Return the function that edits one photo as `request` specifies.

    Errors in the request and in its auxiliary images are raised here, before any input is inverted.
    """
    if request.direction is not None:
        offset = _get_amount(request, "direction") * editor.get_direction(request.direction)
        return lambda photo: editor.move_latent(_invert_and_warn(editor, photo), offset)
    if labels:
        amount = _get_amount(request, "label")
        return lambda photo: editor.change_class(_invert_and_warn(editor, photo), labels[0], amount)
    if request.toward:
        return _create_blend_function(editor, request.toward, _get_amount(request, "toward"))
    if request.paint:
        return _create_paint_function(editor, request.paint, _get_amount(request, "paint"))
    if request.fill:
        return _create_inpaint_function(editor, request.fill)
    return lambda photo: editor.reconstruct_photo(_invert_and_warn(editor, photo))


def _create_blend_function(editor: Editor, target_path: str, amount: float) -> EditFunction:
    target_photo = _load_auxiliary_image(editor, target_path, render_original)
    with prefix_messages(target_path):
        _invert_and_warn(editor, target_photo)  # warns once, and caches the inversion
    return lambda photo: editor.blend_photos(_invert_and_warn(editor, photo), target_photo, amount)


def _create_paint_function(editor: Editor, layer_path: str, amount: float) -> EditFunction:
    layer = _load_auxiliary_image(editor, layer_path, render_stroke_layer)

    def paint_photo(photo: Raster) -> Edit:
        validate_overlay_shape(photo, layer)
        return editor.paint_strokes(_invert_and_warn(editor, photo), layer, amount)

    return paint_photo


def _create_inpaint_function(editor: Editor, mask_path: str) -> EditFunction:
    mask = _load_auxiliary_image(editor, mask_path, render_mask)

    def inpaint_photo(photo: Raster) -> Edit:
        validate_overlay_shape(photo, mask)
        return editor.inpaint_region(photo, mask)

    return inpaint_photo


def _get_amount(request: EditRequest, edit_key: str) -> float:
    return DEFAULT_AMOUNTS[edit_key] if request.amount is None else request.amount


def _load_auxiliary_image[T](
    editor: Editor, path: str, render: Callable[[DecodedPage, DecodeOptions], T]
) -> T:
    """Decode the file at `path` and convert it with `render`. Error messages start with `path`."""
    with prefix_messages(path), to_absolute_path(path).open("rb") as file:
        decoded = decode_single_file(file, editor.decode_options)
        return render(decoded.pages[0], decoded.decode_options)


def _invert_and_warn(editor: Editor, photo: Raster) -> Inversion:
    """Return the inversion of `photo`, and log a warning if the photo is out of distribution."""
    inversion = editor.invert_photo(photo)
    if inversion.is_out_of_distribution:
        logger.warning(OUT_OF_DISTRIBUTION_WARNING)
    return inversion
