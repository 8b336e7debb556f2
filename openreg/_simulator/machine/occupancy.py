"""How many blocks of threads a card holds at once, by the rules of CUDA's `cuda_occupancy.h`."""

from openreg._C.cards import Card

WARP_SIZE = 32
_REGISTERS = 65536  # Of a multiprocessor, in four equal parts.
_PARTS = 4
_REGISTER_UNIT = 256
_MOST_BLOCKS = 32  # Some cards hold only 16 or 24. Erring high gives no false alarm.


def warps_that_registers_allow(registers: int) -> int:
    """On one multiprocessor, if each thread has that many."""
    units = -(-max(registers, 1) * WARP_SIZE // _REGISTER_UNIT)
    return _PARTS * (_REGISTERS // _PARTS // (units * _REGISTER_UNIT))


def resident_blocks(card: Card, threads: int, registers: int, shared_bytes: int) -> int:
    warps = -(-threads // WARP_SIZE)
    reserved = card.shared_memory_per_multiprocessor - card.shared_memory_per_block_optin
    on_each = min(
        _MOST_BLOCKS,
        card.max_threads_per_multi_processor // (warps * WARP_SIZE),
        warps_that_registers_allow(registers) // warps,
        card.shared_memory_per_multiprocessor // max(shared_bytes + reserved, 1),
    )
    return max(on_each, 1) * card.multi_processor_count
