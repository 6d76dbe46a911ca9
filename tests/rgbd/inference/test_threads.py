"""The default thread count, on mock cgroup file systems."""

import os

import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.inference import threads

V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/\n", {"cpu.max": "max 100000\n"}, []),
        ("0::/pod/app\n", {"pod/app/cpu.max": "max 100000\n", "pod/cpu.max": "300000 100000\n"}, [3]),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, [0.5]),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_quotas_are_read_from_the_cgroup_and_its_ancestors(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(threads.read_cpu_quotas(tmp_path)) == expected


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert list(threads.read_cpu_quotas(tmp_path)) == []


@pytest.mark.parametrize(
    ("cpu_count", "quotas", "expected"), [(64, [], 8), (64, [2.5, 4], 3), (64, [0.2], 1), (2, [4], 2)]
)
def test_the_default_is_the_lowest_limit_and_an_explicit_count_overrides_it(monkeypatch, cpu_count, quotas, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(threads, "read_cpu_quotas", lambda: quotas)
    assert (threads.get_thread_count(), threads.get_thread_count(12)) == (expected, 12)


@pytest.mark.parametrize("num_threads", [0, -1, 1.5, "2"])
def test_an_invalid_count_is_rejected(num_threads):
    with pytest.raises(UserError, match="num_threads must be a positive integer"):
        threads.get_thread_count(num_threads)
