"""Erases the names that no remaining key uses."""

from collections import Counter

from untuned.features.index import is_erased
from untuned.schema.columns import Name
from untuned.tabular.base import BaseTableModel


def erase_names(names: list[Name], model: BaseTableModel, fallback: BaseTableModel) -> None:
    """Erase `names` from both models and their shared schema, with each column left empty."""
    names = [name for name in names if not is_erased(name[1] or name[0])]
    if not names:
        return
    index, schema = model.feature_index, model.schema
    lost = Counter(column for column, level in names if level is not None)
    categories = [name for name in lost if lost[name] == index.categories[name].level_count]
    model.erase_names(names, categories)
    fallback.erase_names(names, categories)
    for column, level in names:
        if level is not None:
            schema.get_level_index(column).remove_level(level)
    for column in [*categories, *(column for column, level in names if level is None)]:
        schema.remove_feature(column, index.has_column)
