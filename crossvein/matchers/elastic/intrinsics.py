"""Processor instructions that numba does not expose."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _define_popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


def _define_reverse_bits(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, words: builder.bitreverse(words[0])


def _define_load_word(_: Any, array: Any, byte_offset: Any) -> Any:
    def generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        byte_pointer, word_pointer = (
            context.get_value_type(kind).as_pointer() for kind in (types.uint8, types.uint64)
        )
        address = builder.gep(builder.bitcast(data, byte_pointer), [arguments[1]])
        return builder.load(builder.bitcast(address, word_pointer), align=1)

    return types.uint64(array, types.intp), generate_load


popcount: Any = intrinsic(_define_popcount)
"""popcount(word) returns the number of set bits."""
reverse_bits: Any = intrinsic(_define_reverse_bits)
"""reverse_bits(word) returns the 64 bits in the opposite order."""
load_word: Any = intrinsic(_define_load_word)
"""load_word(array, byte_offset) returns eight bytes of a contiguous array, at any alignment, unchecked."""
