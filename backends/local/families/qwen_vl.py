"""Qwen2-VL to Qwen3.5: pictures at their own resolution, and video in pairs of frames."""

from collections.abc import Sequence
from typing import Any, ClassVar

from PIL import Image
from transformers.video_utils import VideoMetadata

from backends.items import Item, Piece, Run, Sizing, VideoHabits, clips
from backends.local.family import Audio, Family
from media.stills import Appetite
from messages.options import Grounding
from messages.parts import Media, Size
from prompts.native import Modality

# The authors allow a picture 16384 tokens, at which one phone photo would fill half the context.
_PICTURE_TOKENS = {"low": 256, "auto": 4096, "high": 16384}
_FRAME_TOKENS = {"low": 128, "auto": 256, "high": 768}


class Qwen2VL(Family):
    model_types: ClassVar[tuple[str, ...]] = ("qwen2_vl",)
    stop_tokens = ("<|im_end|>", "<|endoftext|>")
    grounding: ClassVar[Grounding | None] = "thousandths"
    flash_attention = True
    aspect = 100  # the processor raises past 200
    video = VideoHabits(fps=2, most_frames=768, group=2)
    reads_times: ClassVar[bool] = False
    """Whether each frame's own time reaches the model, so that frames need not be evenly spaced from zero."""

    def kept(self) -> list[str]:
        return [f"<|{kind}_{edge}|>" for kind in ("object_ref", "box", "quad") for edge in ("start", "end")]

    def _bounds(self, sizing: Sizing) -> tuple[int, int]:
        """The least and most pixels of one picture or frame."""
        own = self.image_processor
        tokens = (_FRAME_TOKENS if sizing.company == "frame" else _PICTURE_TOKENS)[sizing.detail]
        tokens = min(tokens, self.capabilities.context // 2)
        most = min(tokens * (own.patch_size * own.merge_size) ** 2, own.size["longest_edge"])
        if sizing.max_pixels:
            most = min(most, sizing.max_pixels) if sizing.smallest else sizing.max_pixels
        return min(own.size["shortest_edge"], most), most

    def appetite(self, sizing: Sizing) -> Appetite:
        return Appetite(self._bounds(sizing)[1], self.aspect, bounds_itself=True)

    def image_options(self, size: Size, sizing: Sizing) -> dict[str, Any]:
        least, most = self._bounds(sizing)
        return {"size": {"shortest_edge": least, "longest_edge": most}}

    def video_pieces(self, part: Media, runs: Sequence[Run], sizing: Sizing) -> list[Piece]:
        # A pair of frames is encoded as one, which would blend two different scenes.
        if part.view.sampling == "scenes" or (part.view.start and not self.reads_times):
            return super().video_pieces(part, runs, sizing)
        return clips(part, runs, sizing)

    def video_options(self, item: Item, frames: int) -> dict[str, Any]:
        return self.image_options(item.stills[0].canvas, item.sizing) | {"cap_pixels_per_frame": False}

    def processor_arguments(self, item: Item, pictures: list[Image.Image], audio: Audio) -> dict[str, Any]:
        if item.modality != "video":
            return super().processor_arguments(item, pictures, audio)
        odd = len(pictures) % 2
        frames, stills = pictures + pictures[-1:] * odd, item.stills + item.stills[-1:] * odd
        # Counting in milliseconds gives true times even where the frame rate varies.
        timing = VideoMetadata(
            total_num_frames=max(1, round(item.seconds * 1000 * len(frames) / len(pictures))),
            fps=1000,
            frames_indices=[round((still.time or 0) * 1000) for still in stills],
        )
        sampled = {"videos": [frames], "video_metadata": [timing], "do_sample_frames": False}
        return sampled | self.video_options(item, len(frames))


class Qwen25VL(Qwen2VL):
    model_types: ClassVar[tuple[str, ...]] = ("qwen2_5_vl",)
    grounding = "pixels"


class Qwen3VL(Qwen2VL):
    model_types = ("qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe")
    reads_times = True

    def placeholder(self, modality: Modality) -> str:
        """Each pair of frames gets its own markers, in place of the template's."""
        token = super().placeholder(modality)
        return f"<|vision_start|>{token}<|vision_end|>" if modality == "video" else token

    def video_options(self, item: Item, frames: int) -> dict[str, Any]:
        """Here the bounds are on the whole video."""
        least, most = self._bounds(item.sizing)
        least = min(least, self.processor.video_processor.size["shortest_edge"] // 2)
        return {"size": {"shortest_edge": least * frames, "longest_edge": most * frames}}
