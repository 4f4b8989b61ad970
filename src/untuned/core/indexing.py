"""Removes the check for a negative index from kernels. It costs about a tenth of a row's time.

In the package's own kernels, only a constant such as ``a[-1]`` may count from the end. With
``NUMBA_BOUNDSCHECK=1``, any other negative index raises, as does one past the end of ``a.flat``.
"""

from typing import Any

from numba import types
from numba.core import cgutils, config, ir
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering

from untuned.core.variables import DirectValueLower


class _Lower(DirectValueLower):
    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        if not self.flags.forceinline:  # an `outlined` kernel
            self.function.attributes.add("noinline")

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem):
            self._assume_non_negative(statement.target, statement.index)
        elif isinstance(statement, ir.Assign) and getattr(statement.value, "op", "") == "getitem":
            self._assume_non_negative(statement.value.value, statement.value.index)
        super().lower_inst(statement)

    def _assume_non_negative(self, array: Any, index: Any) -> None:
        array_type = self.typeof(array.name)
        if not isinstance(array_type, types.Array | types.NumpyFlatType):
            return
        builder, kind, value = self.builder, self.typeof(index.name), self.loadvar(index.name)
        if config.BOUNDSCHECK and isinstance(array_type, types.NumpyFlatType):
            length = self.context.get_function(len, types.intp(array_type))
            offset = self.context.cast(builder, value, kind, types.intp)
            cgutils.do_boundscheck(
                self.context, builder, offset, length(builder, [self.loadvar(array.name)])
            )
        indices = [(kind, value)]
        if isinstance(kind, types.BaseTuple):
            indices = [(each, builder.extract_value(value, i)) for i, each in enumerate(kind)]
        for kind, item in indices:
            if isinstance(kind, types.Integer) and kind.signed:
                is_non_negative = builder.icmp_signed(">=", item, item.type(0))
                if config.BOUNDSCHECK:
                    with builder.if_then(builder.not_(is_non_negative)):
                        self.call_conv.return_user_exc(builder, IndexError, ("negative index",))
                builder.assume(is_non_negative)


@register_pass(mutates_CFG=True, analysis_only=False)
class ForwardIndexing(NativeLowering):  # type: ignore[misc]
    _name = "forward_indexing"
    lowering_class = _Lower
