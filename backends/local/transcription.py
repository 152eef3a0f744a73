"""Speech to timed text with Whisper, for models that cannot hear."""

import threading
from typing import Any

import numpy as np
import torch
import transformers

from backends.local import checkpoint, hardware, loading
from backends.local.streaming import Stopped, stoppable
from backends.protocol import Report
from media.sound import RATE, Sound
from messages.errors import ModelError, first_line
from messages.events import Progress
from messages.parts import Speech

_WINDOW = 30.0
_SILENCE = 0.003
"""A peak below this is not worth a pass, and Whisper makes words up for silence."""
_NO_SPEECH, _UNSURE = 0.6, -1.0
"""Whisper's own thresholds, for the probability of no speech and for a text's mean log-probability."""


class Whisper:
    """Loads on first use. It runs on the CPU unless there is a CUDA GPU."""

    def __init__(self, name: str, device: str) -> None:
        self.name, self._device = name, device
        self._model: Any = None
        self._processor: Any = None

    def _load(self, report: Report) -> None:
        loading.quieten()
        found = checkpoint.find(self.name)
        if found.model_type != "whisper":
            raise ModelError(f"{self.name} is not a Whisper checkpoint. Try --whisper openai/whisper-base.")
        found.fetch_weights(report)
        machine = hardware.detect(self._device)
        device = machine.placement(0)[0] if machine.kind == "cuda" else "cpu"
        try:
            self._processor = transformers.WhisperProcessor.from_pretrained(found.folder)
            self._model = transformers.WhisperForConditionalGeneration.from_pretrained(
                found.folder,
                dtype=torch.float32 if device == "cpu" else torch.float16,
                device_map=device,
                use_kernels=False,
            )
        except Exception as error:  # safetensors and torch each have their own
            raise ModelError(f"{self.name} cannot be loaded: {first_line(error)}") from error

    def transcribe(self, sound: Sound, report: Report, stopped: threading.Event) -> tuple[Speech, ...] | None:
        """None if it was stopped."""
        samples = sound.read()
        if np.abs(samples).max(initial=0) < _SILENCE:
            return ()
        if self._model is None:
            self._load(report)
        label = f"Transcribing {sound.file.name}"
        report(Progress(label))
        inputs = self._processor(
            samples,
            sampling_rate=RATE,
            return_tensors="pt",
            return_attention_mask=True,
            truncation=False,
            padding="longest" if len(samples) > _WINDOW * RATE else "max_length",
        ).to(self._model.device, self._model.dtype)
        try:
            with torch.inference_mode(), stoppable(self._model, stopped):
                output = self._model.generate(
                    **inputs,
                    return_timestamps=True,
                    return_segments=True,
                    condition_on_prev_tokens=False,
                    temperature=0.0,
                    no_speech_threshold=_NO_SPEECH,
                    logprob_threshold=_UNSURE,
                    monitor_progress=lambda done: report(Progress(label, float(done[0, 0] / done[0, 1]))),
                )
        except Stopped:
            return None
        lines = [
            (float(segment["start"]), self._processor.decode(segment["tokens"], skip_special_tokens=True).strip())
            for segment in output["segments"][0]
        ]
        return tuple(
            Speech(round(sound.start + start, 2), text) for start, text in lines if any(map(str.isalnum, text))
        )
