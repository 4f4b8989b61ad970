"""`ByKey`: the public interface of a pool of models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.state import State, add_prefix, require_in_range, select_prefix
from untuned.schema.columns import BadRowError, Mask, RowErrors, Table
from untuned.schema.row_metadata import MAX_WEIGHT
from untuned.schema.schema import Schema
from untuned.schema.times import normalize_time
from untuned.schema.validation import ValidatedBatch
from untuned.schema.value_parser import ValueParser
from untuned.schema.values import PLAIN_NUMBERS
from untuned.stream.loop import LEARN, PREDICT_FROZEN, PREDICT_ONLINE
from untuned.stream.metrics import EVALUATED_MODELS, merge_metrics, stack_metrics
from untuned.stream.model import ExportedState
from untuned.stream.rows import NO_BOUNDARIES, Rows
from untuned.tabular.chunks import learn_in_chunks, predict_in_chunks
from untuned.tabular.classifier import Classifier
from untuned.tabular.composite import CompositeModel, create_submodel
from untuned.tabular.keyed.directory import list_key_names, rank_columns, release_key_names
from untuned.tabular.keyed.erasure import erase_names
from untuned.tabular.keyed.fallback import Fallback
from untuned.tabular.keyed.groups import KeyGroups, check_key_times, pad_times
from untuned.tabular.keyed.keys import MISSING_KEY, KeyedTable, KeyIndex, split_keys
from untuned.tabular.keyed.pool import KeyPool
from untuned.tabular.keyed.single_row import KeyRowCall
from untuned.tabular.keyed.storage import KeyedMetadata, export_keys, restore_keys
from untuned.tabular.model import TableModel
from untuned.tabular.regressor import Regressor
from untuned.tabular.run import Run
from untuned.tabular.saved_levels import LEVEL_COUNTS, export_level_counts, restore_level_counts


class ByKey(CompositeModel):
    """One model for each shop, sensor or customer, learned in one pass and saved as one file.

    From its second labelled row on, a key is predicted exactly as by a model that had seen that
    key's rows alone; so `delay` and `time` count within a key. Until then it gets the `fallback`,
    one model of a sample of all keys' rows. It has the methods of the model that it is given.

    Parameters
    ----------
    model : Regressor or Classifier
        A new model, whose settings every key gets.
    by : name
        The column of keys. They are text: 7, 7.0 and "7" are one key, and a missing value is the
        key ``""``.

    Examples
    --------
    >>> from untuned import Regressor
    >>> rows = [{"shop": shop, "temp": day % 30} for day in range(300) for shop in ("ice", "tea")]
    >>> sales = [100 + row["temp"] * (3 if row["shop"] == "ice" else -2) for row in rows]
    >>> model = ByKey(Regressor(), by="shop")
    >>> run = model.learn_many(rows, sales)
    >>> model.predict([{"shop": "ice", "temp": 20}, {"shop": "tea", "temp": 20}]).round()
    array([160.,  60.])
    >>> list(model), round(model["tea"].explain().weights["temp"])
    (['ice', 'tea'], -2)
    """

    metadata_type = KeyedMetadata

    def __init__(self, model: Regressor | Classifier, by: Any) -> None:
        if not isinstance(model, TableModel) or model.rows or model.engine.pending_count:
            raise ValueError(f"ByKey needs a new model, such as Regressor(); got {model!r}.")
        if model.learner is not None:
            raise ValueError("Keys share one compiled loop, so their model cannot have learner=.")
        self.by = str(by)
        schema = Schema(model.categorical, match_case=model.schema.match_case, key_column=self.by)
        super().__init__(model, schema, is_shared=True)
        self.categorical = sorted({*model.categorical, self.by})
        self.is_timed, self.dropped_cell_count = False, 0
        self._fallback = Fallback(create_submodel(self._settings | {"delay": 0}))
        self.fallback.schema = schema
        self._keys, self._pool = KeyIndex(), KeyPool(self.config)
        self._last_times = np.zeros(0, object)  # by key
        self._row_call: KeyRowCall | None = None
        self._checked_name_count = 0  # the shared names of which a deletion has looked for users
        self._shard, self._version = (0, 1), self._get_version()

    @property
    def rows(self) -> int:
        """How many labelled rows it has been given."""
        return self._fallback.labelled_count

    @property
    def restarts(self) -> int:
        with self._lock:
            return int(self._pool.keys["restart_count"].sum())

    @property
    def fallback(self) -> Regressor | Classifier:
        """The model that predicts the keys which have none of their own."""
        return self._fallback.model

    def __len__(self) -> int:
        return len(self._keys.indices)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._keys.indices))

    def __contains__(self, key: Any) -> bool:
        return self.schema.parse_key(key) in self._keys.indices

    def __getitem__(self, key: Any) -> Regressor | Classifier:
        """Return a copy of a key's model, to explain, certify or save by itself."""
        with self._lock:
            index = self._keys.indices[self.schema.parse_key(key)]
            model = create_submodel(self._settings)
            names, classes = list_key_names(self._pool.index, index, self)
            model.register_names(names, classes)
            self._pool.copy_key(index, model.engine)
            model.clock.last_time, model.is_timed = self._last_times[index], self.is_timed
            model.schema = self.schema.copy(model.feature_index.levels)
            return model

    def __delitem__(self, key: Any) -> None:
        """Delete a key, and every name that only it used. If it comes again, it starts anew."""
        with self._lock:
            index = self._keys.indices.pop(key := self.schema.parse_key(key))
            self.schema.get_level_index(self.by).remove_level(key)
            self._last_times[index] = None
            self._pool.delete_key(index)
            unchecked = self.feature_index.list_names(self._checked_name_count)
            self._checked_name_count = self.feature_index.name_count
            unused = release_key_names(self._pool.index, index, self.feature_index, unchecked)
            erase_names(unused, self, self.fallback)
            if self._keys.next_index > 1024 + 2 * len(self):
                self.__setstate__(self._export_unhashed_state())  # frees the deleted keys' indices

    def __repr__(self) -> str:
        return f"ByKey({create_submodel(self._settings)!r}, by={self.by!r})"

    def scores(self, most: int | None = None) -> dict[str, dict[str, float]]:
        """Return each key's ``scored`` rows, its ``loss`` on them, and those of the baselines.

        The keys with the most rows come first, and no more than `most`.
        """
        with self._lock:
            keys, indices = list(self), list(self._keys.indices.values())
            metrics = self._pool.metrics_layout.view_blocks(self._pool.metrics[indices])
            order = np.argsort(-metrics.scored_count[:, 0], kind="stable")[:most]
            losses = np.where(metrics.scored_count > 0, metrics.losses, np.nan)[order].tolist()
            counts = metrics.scored_count[order, 0].tolist()
            titles = ("loss", *EVALUATED_MODELS[1:])
            return {
                keys[position]: {"scored": count} | dict(zip(titles, own, strict=True))
                for position, count, own in zip(order.tolist(), counts, losses, strict=True)
            }

    def explain(self, x: Any = None, *, label: Any = None, most: int | None = None) -> Any:
        """Explain a row by its key's model or, without one, what the keys have in common."""
        with self._lock:
            key = None if x is None else self._parse_keyed([x]).get_key(0)
            model = self[key] if key in self._keys.indices else self.fallback
            return model.explain(x, label=label, most=most)

    @learn_in_chunks
    def learn_many(
        self, X: Any, y: Any, w: Any = None, time: Any = None, *, after: Run | None = None
    ) -> Run:
        """Predict each row by its key's model, then learn it. See `Regressor.learn_many`."""
        with self._lock:
            batch = self._validator.validate_batch(X, y, w, time, self._check_batch)
            keyed, pool = split_keys(batch.table, self.by), self._pool
            row_keys, first_rows = self._keys.register_keys(keyed, batch.learned)
            self._reserve_keys()
            self.is_timed |= batch.times is not None
            encoded = self._encoder.encode_table(keyed.table, batch.learned)
            self.dropped_cell_count += encoded.dropped_cell_count
            if self._version != self._get_version():  # the parsers of single rows are out of date
                self._version, self._row_call = self._get_version(), None
                self.fallback.schema = self.schema
            is_new = row_keys < 0
            is_new[first_rows] = True
            outputs = self._train_fallback(keyed.table, batch, is_new)
            in_shard = row_keys % self._shard[1] == self._shard[0]
            outputs[~in_shard] = 0
            groups = KeyGroups(np.where(in_shard, row_keys, -1), encoded.max_entries)
            if not self._is_delayed:
                groups.unscored = is_new[groups.order[groups.starts]]
            boundaries = NO_BOUNDARIES
            if batch.times is not None:
                boundaries = groups.advance_times(batch.times, batch.weights, self._last_times)
            rows = Rows(encoded.entries, batch.targets, batch.weights, boundaries)
            metrics = stack_metrics(pool.metrics_layout, [after.metrics] if after else [])
            if len(groups.keys):
                ranks, width = rank_columns(self.feature_index), self._get_output_width()
                own_outputs, own_metrics = pool.process_groups(groups, rows, ranks, LEARN, width)
                is_own = ~is_new[groups.order] | self._is_delayed
                outputs[groups.order[is_own]] = own_outputs[is_own]
                metrics = np.concatenate([metrics, own_metrics])
            if batch.error:
                raise batch.error
            merged = pool.metrics_layout.view_blocks(merge_metrics(pool.metrics_layout, metrics))
            return Run.create(self, batch, outputs, merged, after)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row of weight `w` by its key's model. See `Regressor.learn_one`."""
        with self._lock:
            target = self._targets.encode_familiar(y)
            is_ordinary = (
                target is not None and isinstance(w, PLAIN_NUMBERS) and 0.0 < w < MAX_WEIGHT
            )
            if is_ordinary and (row := self._process_familiar_row(x, LEARN, target, w)) is not None:
                if self._fallback.sample_row():
                    self.fallback.learn_one(row, y, w)  # this updates the schema, which it shares
                elif self._row_call and self._row_call.encoder.counted_columns:
                    self._row_call.encoder.count_values(row)
                return
            try:
                self.learn_many([x], [y], [w])
            except BadRowError as error:
                raise ValueError(f"This row cannot be learned: {error.reason}.") from None

    @predict_in_chunks
    def predict_frozen_outputs(self, X: Any) -> Floats:
        with self._lock:
            keyed = self._parse_keyed(X)
            if keyed.table.length and not keyed.has_keys and len(self) and MISSING_KEY not in self:
                raise ValueError(
                    f"The rows have no keys in a column {self.by!r}; see model.fallback."
                )
            outputs, unknown = self._predict_known_keys(keyed, PREDICT_FROZEN)
            if len(unknown):
                own = self.fallback.predict_frozen_outputs(keyed.table.take(unknown))
                outputs[unknown] = self._align_classes(own, self.fallback)
            return outputs

    def predict_online_outputs(self, x: Any) -> Any:
        if self._process_familiar_row(x, PREDICT_ONLINE) is not None and self._row_call:
            return self._row_call.outputs
        outputs, unknown = self._predict_known_keys(self._parse_keyed([x]), PREDICT_ONLINE)
        if len(unknown) and not self._is_delayed:
            own = np.array([self.fallback.predict_online_outputs(x)])
            outputs = self._align_classes(own, self.fallback)
        return outputs[0]

    def rewind_clock(self) -> None:
        with self._lock:
            self._last_times[:] = None

    def select_shard(self, index: int, count: int) -> None:
        """From now on, learn only the keys whose index modulo `count` is `index`."""
        self._shard = index, count

    def _process_familiar_row(self, x: Any, mode: int, *label: Any) -> dict[Any, Any] | None:
        """Take the fast path for a dict with a known key, and return it without that; or None."""
        if type(x) is not dict or self.by not in x:
            return None
        row, call = x.copy(), self._row_call
        value, indices = row.pop(self.by), self._keys.indices
        key = indices.get(value) if type(value) is str else None
        if key is None and (key := indices.get(self.schema.parse_key(value))) is None:
            return None
        if call is None:
            width = self._get_output_width()
            call = self._row_call = KeyRowCall(self._pool, self.schema, self.feature_index, width)
        if not call.encoder.encode_familiar_row(row):
            parser = ValueParser(self.schema)
            try:
                cells = parser.parse_row(row, mode == LEARN)
            except ValueError:
                return None
            is_known = parser.update.is_empty and all(map(self.feature_index.find_name, cells))
            if mode == LEARN and not is_known:
                return None
            call.encoder.encode_cells(row, cells)
        return row if call.process_row(key, mode, *label) else None

    def _reserve_keys(self) -> None:
        self._pool.reserve_keys(self._keys.next_index)
        self._last_times = pad_times(self._last_times, len(self._pool.keys))

    def _discard_row_call(self) -> None:
        self._row_call = None

    def _get_version(self) -> tuple[int, int, int]:
        return self.schema.version, self.feature_index.column_count, self._count_classes()

    @property
    def _is_delayed(self) -> bool:
        """Whether labels come late. The fallback does not wait, so it would leak them."""
        return self.is_timed or self.delay > 0

    def _check_batch(
        self, table: Table, weights: Floats, learned: Mask, times: Any, errors: RowErrors
    ) -> None:
        if not table.length or (len(self) and times is None):
            return
        keyed = split_keys(table, self.by)
        if not (len(self) or keyed.has_keys):
            raise ValueError(f"The rows have no keys: there is no value in a column {self.by!r}.")
        if times is not None:
            row_keys = np.where(weights > 0, self._keys.find_keys(keyed, learned)[0], -1)
            check_key_times(row_keys, times, self._last_times, errors)

    def _train_fallback(self, table: Table, batch: ValidatedBatch, is_new: Mask) -> Floats:
        """Return outputs for the batch, in which the rows of new keys have theirs."""
        rows = self._fallback.sample_rows(batch.learned, is_new)
        outputs = self._create_prior_outputs(table.length)
        if len(rows):
            targets = self._encode_targets(batch.targets[rows])
            weights = (batch.weights * batch.learned)[rows]
            run = self.fallback.learn_many(table.take(rows), targets, weights)
            if not self._is_delayed:
                outputs[rows] = self._align_classes(run.outputs, self.fallback)
        return outputs

    def _create_prior_outputs(self, row_count: int) -> Floats:
        outputs = np.zeros((row_count, self._get_output_width()))
        count = self.config.declared_class_count
        outputs[:, :count] = 1 / max(1, count)
        return outputs

    def _parse_keyed(self, X: Any) -> KeyedTable:
        return split_keys(self.schema.parse_batch(X), self.by)

    def _predict_known_keys(self, keyed: KeyedTable, mode: int) -> tuple[Floats, Integers]:
        """Return outputs for the rows, and those of them whose keys have no model."""
        length = keyed.table.length
        outputs, learned = self._create_prior_outputs(length), np.zeros(length, bool)
        row_keys = self._keys.find_keys(keyed, learned)[0]
        encoded = self._encoder.encode_table(keyed.table, learned)
        if len((groups := KeyGroups(row_keys, encoded.max_entries)).keys):
            rows, width = Rows.create_unlabelled(encoded.entries, length), outputs.shape[1]
            outputs[groups.order] = self._pool.process_groups(
                groups, rows, row_keys[:0], mode, width
            )[0]
        return outputs, np.flatnonzero(row_keys < 0)

    def _export_state(self) -> ExportedState:
        shard, shard_count = self._shard
        keys = {key: i for key, i in self._keys.indices.items() if i % shard_count == shard}
        indices = np.array(list(keys.values()), np.int64)
        size_classes, state = export_keys(self._pool, indices)
        fallback, arrays = self.fallback.export_state({})
        metadata = KeyedMetadata(
            settings=self._settings,
            schema=self.schema.export_state(),
            classes=self.classes or [],
            by=self.by,
            keys=keys,
            last_times=self._last_times[indices].tolist(),
            size_classes=size_classes,
            names=self.feature_index.list_names(),
            fallback=fallback,
            labelled_count=self._fallback.labelled_count,
            is_timed=self.is_timed,
            dropped_cell_count=self.dropped_cell_count,
        )
        state |= export_level_counts(self.feature_index) | add_prefix("fallback", arrays)
        return metadata, state

    def _restore_state(self, metadata: KeyedMetadata, state: State) -> None:
        self.merge_shards([(metadata, state)])

    def merge_shards(self, shards: Sequence[tuple[KeyedMetadata, State]]) -> None:
        """Become the union of exported models that saw the same rows, each for some of the keys."""
        metadata, state = shards[0]
        ByKey.__init__(self, create_submodel(metadata.settings), metadata.by)
        self.register_names(metadata.names, metadata.classes)
        self._fallback.model = self.fallback.from_state(
            metadata.fallback, select_prefix("fallback", state)
        )
        if self.fallback.get_settings() != self._settings | {"delay": 0}:
            raise ValueError(f"the fallback's settings are not {self._settings}")
        if LEVEL_COUNTS in state:
            restore_level_counts(self.feature_index, state[LEVEL_COUNTS])
        else:  # a migrated file has none, and the fallback's are lower bounds
            self.feature_index.set_level_counts(self.fallback.feature_index.get_level_counts())
        require_in_range(metadata.labelled_count, 2**53, "labelled_count")
        self._fallback.labelled_count = metadata.labelled_count
        self.is_timed, self.dropped_cell_count = metadata.is_timed, metadata.dropped_cell_count
        keys = sorted((index, key) for own, _ in shards for key, index in own.keys.items())
        self._keys.indices = indices = {key: index for index, (_, key) in enumerate(keys)}
        self._keys.next_index = len(keys)
        levels = self.feature_index.levels | {self.by: list(indices)}
        self.schema = self.fallback.schema = Schema.from_state(metadata.schema, levels)
        self._reserve_keys()
        for own, arrays in shards:
            own_keys = np.array([indices[key] for key in own.keys], np.int64)
            self._last_times[own_keys] = list(map(normalize_time, own.last_times))
            restore_keys(
                self._pool,
                own_keys,
                own.size_classes,
                arrays,
                self.feature_index,
                self._count_classes(),
            )
