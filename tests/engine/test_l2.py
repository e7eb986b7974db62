from hypothesis import given
from hypothesis import strategies as st

from npusim.engine.l2 import L2Cache


def test_only_dirty_bytes_are_written_back_and_the_oldest_go_first():
    cache = L2Cache(100)
    assert cache.touch(0, 40, write=True) == (0, 0)
    assert cache.touch(100, 160, write=False) == (0, 0)
    assert cache.touch(20, 40, write=False) == (20, 0)
    assert cache.touch(200, 250, write=False) == (0, 20)
    assert (cache.resident_bytes, cache.dirty_bytes) == (100, 20)


@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 50)), min_size=5, max_size=30))
def test_hits_match_a_list_of_bytes_kept_in_order_of_use(accesses):
    cache, resident = L2Cache(40), []
    for start, length in accesses:
        touched = range(start, start + length)
        hit_bytes, _ = cache.touch(touched.start, touched.stop, write=False)
        assert hit_bytes == len(set(resident) & set(touched))
        resident = [*(byte for byte in resident if byte not in touched), *touched][-40:]
        assert cache.resident_bytes == len(resident)
