import errno

import pytest

from broker.support.isolation import is_exhaustion, isolating


def test_one_bad_input_costs_only_itself():
    assert isolating(lambda some: [1 / each for each in some], [1, 0, 2], lambda *_: "failed") == [1, "failed", 0.5]


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOSPC, "full"), ImportError("half upgraded")])
def test_a_failure_of_the_machine_is_blamed_on_no_input(error):
    def work(_):
        raise error

    with pytest.raises(type(error)):
        isolating(work, [1, 2], lambda *_: "failed")


def test_a_missing_file_is_no_exhaustion():
    assert [is_exhaustion(OSError(number, "")) for number in (errno.EMFILE, errno.ENOENT)] == [True, False]
