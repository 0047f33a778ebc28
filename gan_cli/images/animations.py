"""Encoding of frames as a looping GIF, WebP or MP4 file."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from typing import IO

import numpy as np
from PIL import Image

from gan_cli.images.marker import GENERATED_MARKER, save_with_marker
from gan_cli.utils.errors import UserError, require_extra

ANIMATION_EXTENSIONS = (".gif", ".webp", ".mp4")
MAX_GIF_FPS = 50  # browsers play a faster GIF at 10 frames per second
MAX_FRAME_SIDE = 8192  # pixels, for video and WebP


def validate_animation(extension: str, fps: float, longest_side: int) -> None:
    """Raise UserError unless the format supports `fps` and frames of `longest_side` pixels."""
    if extension == ".mp4":
        require_extra("video", "av")
    if extension == ".gif" and fps > MAX_GIF_FPS:
        raise UserError(
            f"fps={fps:g} is too high for a GIF, which plays at up to fps={MAX_GIF_FPS}. "
            "Lower it, or write a .webp."
        )
    if longest_side > MAX_FRAME_SIDE:
        raise UserError(
            f"The frames would have a side of {longest_side} px, and the limit is "
            f"{MAX_FRAME_SIDE} px. Use a lower n= or scale=."
        )


def write_animation(
    frames: Iterable[Image.Image], file: IO[bytes], extension: str, fps: float
) -> None:
    """Encode `frames` to `file` at `fps` frames per second, in the format of `extension`."""
    if extension == ".mp4":
        _write_video(frames, file, fps)
        return
    first_frame, *other_frames = frames
    time_unit_ms = 10 if extension == ".gif" else 1
    # Rounding the timestamps instead of the durations keeps the error from accumulating.
    exact_timestamps_ms = np.arange(len(other_frames) + 2) * 1000 / fps
    timestamps_ms = time_unit_ms * np.round(exact_timestamps_ms / time_unit_ms).astype(int)
    save_with_marker(
        first_frame,
        file,
        extension.removeprefix(".").upper(),
        save_all=True,
        append_images=other_frames,
        duration=np.diff(timestamps_ms).tolist(),
        loop=0,
        quality=90,
        disposal=2,  # otherwise a GIF's previous frame shows through transparent pixels
    )


def _write_video(frames: Iterable[Image.Image], file: IO[bytes], fps: float) -> None:
    """Encode `frames` as H.264 with 4:2:0 chroma subsampling, which every player supports.

    That format requires even dimensions and has no alpha, so frames are pasted on white.
    """
    import av

    frame_iterator = iter(frames)
    first_frame = next(frame_iterator)
    width = first_frame.width + first_frame.width % 2
    height = first_frame.height + first_frame.height % 2
    with av.open(file, "w", "mp4") as container:
        container.metadata["comment"] = GENERATED_MARKER
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(1001), {"crf": "16"})
        stream.codec_context.width = width
        stream.codec_context.height = height
        for frame in itertools.chain([first_frame], frame_iterator):
            canvas = Image.new("RGB", (width, height), "white")
            canvas.paste(frame, mask=frame if frame.mode == "RGBA" else None)
            container.mux(stream.encode(av.VideoFrame.from_image(canvas)))
        container.mux(stream.encode())
