"""A model run in this process by transformers."""

import logging
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from backends.local import checkpoint, families
from backends.local.adapters.adapter import Adapter
from backends.local.adapters.matching import match
from backends.local.adapters.patch import Patch
from backends.local.caches.shared import SharedCaches
from backends.local.checkpoint import Checkpoint
from backends.local.checks import parity
from backends.local.devices import hardware, threads
from backends.local.devices.hardware import Hardware
from backends.local.families.plain import Plain
from backends.local.family import Family
from backends.local.inputs.tokenized import Prompt
from backends.local.loading import loader, preflight, quantization
from backends.local.loading.footprint import Footprint, survey
from backends.local.loading.memory import MemoryPlan
from backends.local.loading.preflight import LocalSettings
from backends.local.runner import ModelRunner
from backends.local.shared_weights import Loaded, SharedWeights
from backends.local.templating import build_prompt
from backends.planning.planner import Planner
from backends.protocol import Rendered, Report, Weights
from messages.errors import ContextOverflow, ModelError, PeekError, first_line
from messages.events import Event, Failed, Progress, Shown
from messages.options import Capabilities, Options
from messages.parts import Message
from messages.units import short_name

log = logging.getLogger(__name__)


class LocalBackend:
    """A checkpoint on this machine, or an adapter of one. It is both the `Backend` and its `Weights`."""

    def __init__(self, name: str, settings: LocalSettings) -> None:
        """Reads everything but the weights, and plans the memory as if no other model were loaded."""
        loader.quieten()
        threads.configure(settings.threads)
        self.name, self._settings = name, settings
        self.runner: ModelRunner | None = None
        self.decoding = ""
        """How the loaded model decodes, in words."""
        self.base = SharedWeights()
        self._adapter_values = 0
        """The size of the adapter's weights, once they are fetched."""
        machine = settings.machine()
        found = checkpoint.locate(name)
        self.adapter = Adapter(found) if found.is_adapter else None
        try:
            base = self.adapter.base if self.adapter else found.with_config("config.json")
            family = self._base_family = self._family_of(base)
            """The family that loads the weights. An adapter that has a processor of its own runs with another."""
            self._survey = survey(family)
            if self.adapter and (own := self.adapter.with_own_processor()):
                family = self._family_of(own)
        except PeekError:
            raise
        except Exception as error:  # the tokenizer, the processor and the template each have their own
            raise ModelError(f"The configuration of {name} cannot be used: {first_line(error)}") from error
        self._wishes = settings.wishes(machine, transcribes=not family.capabilities.hears)
        self._adopt(family, preflight.plan_for(self.footprint, machine, self._wishes))

    def _family_of(self, found: Checkpoint) -> Family:
        family = families.choose(found)(found, self._settings.context)
        if self._is_unproven(family):
            plain = Plain(found, self._settings.context)
            if self._settings.on_zero_gpu or not parity.same_ids(family, plain):
                return plain
        return family

    @staticmethod
    def _is_unproven(family: Family) -> bool:
        """Whether the model has no family file, so that the cached path has to be checked before it is used."""
        return type(family) is Family

    def _adopt(self, family: Family, memory: MemoryPlan) -> None:
        """Switches to this family and memory plan, and drops the plans and prompt made under the last."""
        family.name = short_name(self.name)
        family.limit_context(memory.context)
        self.family, self.memory = family, memory
        self._last_prompt: tuple[object, Prompt] | None = None
        self.planner = Planner(family, memory.budget)

    @property
    def capabilities(self) -> Capabilities:
        return self.family.capabilities

    @property
    def weights(self) -> Weights:
        return self

    @property
    def weight_bytes(self) -> Counter[str]:
        return Counter(self.memory.weights)

    @property
    def peak_bytes(self) -> Counter[str]:
        return Counter(self.memory.peak)

    @property
    def footprint(self) -> Footprint:
        base = self._survey.footprint
        return replace(base, other=base.other + self._adapter_values)

    @property
    def revision(self) -> str:
        adapter = [self.adapter.checkpoint] if self.adapter else []
        return " ".join(found.revision for found in (self._base_family.checkpoint, *adapter))

    @property
    def repositories(self) -> set[str]:
        return {name.partition("@")[0] for name in (self.name, self._base_family.checkpoint.name)}

    def share(self, bases: dict[Path, Any]) -> None:
        self.base = bases.setdefault(self._base_family.checkpoint.folder.resolve(), self.base)

    def _plan_on(self, machine: Hardware) -> MemoryPlan:
        """Plans again for the memory that is free now. The context never grows, as turns are fitted to it."""
        model = replace(self.footprint, context=self.memory.context, cached=self.family.cached)
        return preflight.plan_for(model, machine, self._wishes)

    def _checked_plan(self, machine: Hardware) -> MemoryPlan:
        plan = self._plan_on(machine)
        preflight.check(self.family.name, self.footprint, machine, self._wishes, plan)
        return plan

    def check_loadable(self) -> None:
        """Raises if the checkpoint's format cannot run here, or its weights do not fit."""
        quantization.check_format(self._base_family.checkpoint)
        if not self.base.loaded:
            self._checked_plan(self._settings.machine())

    def fetch(self, report: Report) -> None:
        if self.adapter:  # first, so that one that does not fit is refused before its base is downloaded
            self.adapter.checkpoint.fetch_weights(report)
            self._adapter_values = match(self.adapter, self._base_family).values
        self.check_loadable()
        self._base_family.checkpoint.fetch_weights(report)

    def load(self, report: Report, keep_loaded: Sequence[Weights] = ()) -> str:
        from backends.local.checks.select import choose  # it brings in seconds of imports, which a dry run can skip

        # Compiled buffers are never freed, and the plan has room for only one model's.
        compiled = self._settings.compile and not self.base.users
        loaded = self.base.loaded = self.base.loaded or self._load_base(report, keep_loaded)
        self.base.users.add(self.name)
        model, plan = loaded.model, loaded.plan
        self._adopt(self.family, plan)
        if self._is_unproven(self.family):
            report(Progress(f"Checking {self.family.name}"))
            plain = Plain(self.family.checkpoint, self._settings.context)
            if not parity.same_logits(ModelRunner(self.family, model, plan), ModelRunner(plain, model, plan)):
                self._adopt(plain, plan)
        runner = ModelRunner(self.family, model, plan, loaded.caches, self._patch(model, report))
        report(Progress(f"{'Compiling' if compiled else 'Checking'} {self.family.name}"))
        with runner.using_model():
            runner.decoder, self.decoding = choose(runner, self._settings.decoding, plan.graph_slots, compiled=compiled)
        loaded.caches.give_buffers_to(runner.decoder)
        self.runner = runner
        log.info("%s has a context of %d tokens. Decoding: %s.", self.family.name, plan.context, self.decoding)
        return loaded.runs_on

    def _load_base(self, report: Report, keep_loaded: Sequence[Weights]) -> Loaded:
        """Loads the weights that this model shares with its adapters, or with its base."""
        machine = self._settings.machine().less(_weight_bytes(self._others(keep_loaded)))
        plan = self._checked_plan(machine)
        for warning in plan.warnings:
            log.warning("%s: %s", self.family.name, warning)
        self._base_family.limit_context(plan.context)
        model = loader.load_model(self._base_family, self._survey, machine, plan, report)
        if machine.kind != "cpu":
            hardware.release_memory()
        caches = SharedCaches(self._base_family, model, plan)
        return Loaded(model, plan, caches, f"{plan.label} on {machine.names(plan.layers)}")

    def _patch(self, model: Any, report: Report) -> Patch:
        if not self.adapter:
            return Patch()
        report(Progress(f"Adding {self.family.name}"))
        from backends.local.adapters.layers import build_patch  # peft takes seconds to import

        return build_patch(self.adapter, match(self.adapter, self._base_family), model, self._survey)

    def _others(self, models: Sequence[Weights]) -> list[Weights]:
        """Returns one of the models for each copy of weights among them, but for this model's own copy."""
        return list({model.base: model for model in models if model.base is not self.base}.values())

    def fits(self, keep_loaded: Sequence[Weights]) -> bool:
        machine, others = self._settings.machine(), self._others(keep_loaded)
        plan = self._plan_on(machine.less(_weight_bytes(others)))
        if not plan.fits or (plan.precision, plan.context) != (self.memory.precision, self.memory.context):
            return False
        for other in others:
            idle = _weight_bytes([model for model in others if model is not other]) + Counter(plan.weights)
            if not machine.has_room(idle + other.peak_bytes):
                return False
        return True

    def make_room(self, keep_loaded: Sequence[Weights]) -> None:
        others = self._others(keep_loaded)
        everything = sum((other.peak_bytes for other in others), self.peak_bytes)
        if others and not self._settings.machine().has_room(everything):
            for other in others:
                other.clear_caches()

    def clear_caches(self) -> None:
        if self.runner:
            self.runner.forget()

    def unavailable_reason(self) -> str | None:
        return hardware.fatal_error() or None

    def unload(self) -> None:
        self.runner = None
        self.base.release(self.name)

    def prompt(self, messages: Sequence[Message], options: Options) -> Prompt:
        """Builds the conversation's prompt. The last is remembered, as a turn needs it to fit and then to feed."""
        files = [(part.attachment.name, part.attachment.path) for message in messages for part in message.media]
        key = (list(messages), files, options.thinking, options.prefill, options.tools)
        last = self._last_prompt  # read once, as another thread may replace it
        if last is None or last[0] != key:
            last = (key, build_prompt(self.family, self.planner, messages, options))
            self._last_prompt = last
        return last[1]

    def render(self, messages: Sequence[Message], options: Options) -> Rendered:
        prompt = self.prompt(messages, options)
        tokens = len(prompt.ids) + self.planner.refused_tokens(messages)
        return Rendered(prompt.native, prompt.text, prompt.ids, tokens)

    def warm(self, messages: Sequence[Message], options: Options) -> Generator[Event, None, None]:
        if self.runner and self.family.cached and not self.unavailable_reason():
            yield from self.runner.warm(self.prompt(messages, options), options)

    def stream(self, messages: Sequence[Message], options: Options) -> Generator[Event, None, None]:
        try:
            if self.unavailable_reason() or self.runner is None:
                raise ModelError(self.unavailable_reason() or f"{self.family.name} is not loaded.")
            if options.draw:
                yield from self.runner.draw(messages[-1].text, options)
                return
            self.planner.check_videos(messages)
            prompt = self.prompt(messages, options)
            if len(prompt.ids) >= self.capabilities.context:
                raise ContextOverflow(
                    f"The conversation takes {len(prompt.ids):,} tokens, and {self.family.name} has room for "
                    f"{self.capabilities.context:,}."
                )
            yield Shown(tuple(seen for message in messages for seen in self.planner.seen(message)), prompt.text)
            yield from self.runner.reply(prompt, options)
        except PeekError as error:
            yield Failed(str(error), error.cause)


def _weight_bytes(models: Sequence[Weights]) -> Counter[str]:
    """Returns the memory that all of these models' weights take on each device."""
    return sum((model.weight_bytes for model in models), Counter[str]())
