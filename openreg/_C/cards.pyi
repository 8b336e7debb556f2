import enum

class Card:
    key: str
    name: str
    capability: tuple[int, int]
    features: list[str]
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    L2_cache_size: int
    shared_memory_per_multiprocessor: int
    shared_memory_per_block_optin: int
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    def has(self, feature: str, /) -> bool: ...

class Level(enum.IntEnum):
    DEVICE = 0
    CUDA = 1
    CARD = 2

class AllocatorPolicy(enum.Enum):
    SHRINK = 0
    CUDA = 1

class GeneratorKind(enum.Enum):
    CPU = 0
    PHILOX = 1

class DeviceProfile:
    level: Level
    card: Card | None
    card_or_default: Card
    allocator: AllocatorPolicy
    generator: GeneratorKind

def all() -> list[Card]: ...
def profile() -> DeviceProfile: ...
def check_choice() -> None: ...
