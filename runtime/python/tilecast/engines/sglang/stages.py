"""SGLang's penalties, grammars and biases, as arguments of `sample` and `verify`. The tables are SGLang's own."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.sampling.grammar_mask import build_grammar_mask

from tilecast.engines.sampling import token_mask_need
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.draws import Arguments

Tensor = torch.Tensor


class Stages:
    def __init__(self, session: Session, vocab: int) -> None:
        self.session, self.vocab, self.mask_need = session, vocab, token_mask_need(vocab)
        self.most_biases = 0  # Of any request so far.
        # Each is SGLang's list, which it keeps for as long as the batch stays the same, and what was made of it.
        self.biases: tuple[Any, Arguments] = None, {}
        self.penalty_rows: tuple[Any, Tensor] = None, torch.empty(0)

    def install(self) -> None:
        hooks.wrap(hooks.GATHER_BIASES, self._gather_biases)

    def arguments(self, logits: Tensor, info: Any) -> Arguments:
        mask = build_grammar_mask(info.grammars, vocab_size=info.vocab_size, device=info.device)
        return self.for_chains(logits, info, mask, 1)

    def for_chains(self, logits: Tensor, info: Any, mask: Any, width: int) -> Arguments:
        """Each request has `width` rows, and each row its own part of the grammars' mask."""
        arguments = self._grammar(logits, mask)
        if info.logit_bias is not None and len(info.logit_bias.rows):
            arguments |= self._biases(info.logit_bias, len(logits) // width)
        tables = info.penalties and info.penalties.pool.live_tables()
        if tables:
            arguments |= self._penalties(info.penalties, tables, arguments.get("allowed"), width)
        return arguments

    def _grammar(self, logits: Tensor, mask: Any) -> Arguments:
        """A back end whose mask has another form, such as Outlines, writes it into the logits."""
        if mask is None:
            return {}
        if mask.vocab_mask.dtype == torch.int32 and mask.vocab_mask.shape[1] == -(-self.vocab // 32):
            return {"allowed": mask.vocab_mask}
        mask.apply(logits)
        return {}

    def _gather_biases(self, stock: Callable[..., Any], store: Any, slots: Any, *rest: Any) -> Any:
        entries = stock(store, slots, *rest)
        if entries is not None:
            self.most_biases = max(self.most_biases, int(store.counts_host[slots].max()))
        return entries

    def _biases(self, entries: Any, rows: int) -> Arguments:
        """SGLang has one list for the batch, in the order of the rows."""
        if self.biases[0] is not entries:
            device = entries.rows.device
            starts = torch.searchsorted(entries.rows, torch.arange(rows + 1, device=device))
            picks = (starts[:-1, None] + torch.arange(self.most_biases, device=device)).clamp(max=len(entries.rows) - 1)
            lists = {"bias_ids": entries.token_ids[picks].int(), "bias_values": entries.values[picks]}
            self.biases = entries, lists | {"bias_counts": starts.diff().int()}
        return self.biases[1]

    def _penalties(self, penalties: Any, tables: Any, grammar: Tensor | None, width: int) -> Arguments:
        entries = self._penalty_rows(penalties, width)
        arguments = {name: getattr(tables, name) for name in ("repetition", "frequency", "presence")}
        arguments |= {"output_counts": tables.counts, "penalty_rows": entries}
        if penalties._params(tables).min_new_tokens is not None:
            # A row's output is the request's and the drafts before it. The position is that of its last token.
            offsets = torch.arange(-1, width - 1, device=entries.device)
            arguments["allowed"], arguments["allowed_rows"] = self.session.kernels[self.mask_need](
                entries,
                grammar=grammar,
                stop_ids=tables.stop_token_ids.int(),
                min_lengths=tables.min_new_tokens,
                position=(tables.lens[entries].view(-1, width) + offsets).flatten(),
            )
        return arguments

    def _penalty_rows(self, penalties: Any, width: int) -> Tensor:
        listed, entries = self.penalty_rows
        if listed is not penalties.rows or len(entries) != penalties.batch_size * width:
            entries = penalties.penalty_indices.new_full((penalties.batch_size, width), -1, dtype=torch.int32)
            entries[penalties.rows] = penalties.penalty_indices.int()[:, None]
            self.penalty_rows = penalties.rows, entries.flatten()
        return self.penalty_rows[1]
