"""Generates text with transformers. Only the model process imports this."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tokenizers.decoders import DecodeStream
from transformers import AutoModelForCausalLM, AutoTokenizer

from workspace.common.errors import BadInput
from workspace.local.server import CompletionRequest, CompletionSummary


class TransformersModel:
    def __init__(self, directory: Path) -> None:
        device = torch.accelerator.current_accelerator(check_available=True)
        safe_options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        # A CPU without native bfloat16 would have to emulate it.
        supports_bf16 = device or torch.cpu.get_capabilities().get("avx512_bf16")
        model: Any = AutoModelForCausalLM.from_pretrained(
            directory,
            use_safetensors=True,
            dtype="auto" if supports_bf16 else torch.float32,
            **safe_options,
        )
        self._model = model.to(device or "cpu")
        self._tokenizer: Any = AutoTokenizer.from_pretrained(directory, **safe_options)
        eos = self._model.generation_config.eos_token_id
        self._eos_ids = {*(eos if isinstance(eos, list) else [eos]), self._tokenizer.eos_token_id}
        self._eos_ids.discard(None)

    def generate_completion(
        self, request: CompletionRequest, send: Callable[[str], bool]
    ) -> CompletionSummary:
        prompt = self._tokenizer(request.prompt, add_special_tokens=False).input_ids
        max_new_tokens = request.max_tokens
        if context := getattr(self._model.config.get_text_config(), "max_position_embeddings", 0):
            max_new_tokens = min(max_new_tokens, context - len(prompt))
        if max_new_tokens < 1:
            raise BadInput(
                f"The prompt has {len(prompt)} tokens, but the context size is {context}."
            )
        if request.seed is not None:
            torch.manual_seed(request.seed)
        # transformers' own streamer waits for whole words, and cannot stop the model.
        decoder = DecodeStream(skip_special_tokens=False)

        def should_stop(tokens: Any, scores: Any) -> bool:
            token = int(tokens[0, -1])
            return token in self._eos_ids or not send(
                decoder.step(self._tokenizer.backend_tokenizer, token) or ""
            )

        tokens = torch.tensor([prompt], device=self._model.device)
        output = self._model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=max_new_tokens,
            stopping_criteria=[should_stop],
            **_build_sampling_options(request),
        )[0]
        generated_count = len(output) - len(prompt)
        is_truncated = generated_count == max_new_tokens and int(output[-1]) not in self._eos_ids
        return CompletionSummary("length" if is_truncated else "stop", len(prompt), generated_count)


def _build_sampling_options(request: CompletionRequest) -> dict[str, Any]:
    """Return the sampling options of `request`. Unset ones default to generation_config.json."""
    if request.temperature == 0:
        return {"do_sample": False}
    options = request.model_dump(include={"temperature", "top_p"}, exclude_none=True)
    return options | {"do_sample": True} if options else {}
