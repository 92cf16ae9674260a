import pytest

from specviz.host import machine


@pytest.mark.parametrize(
    ("files", "stated", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, "", 2),
        ({"cpu.max": "50000 100000\n"}, "", 1),
        ({"cpu.max": "max 100000\n"}, "", None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", None),
        ({}, "", None),
        ({"cpu.max": "max 100000\n"}, "8", 8),
    ],
)
def test_a_containers_cpu_quota(tmp_path, monkeypatch, files, stated, cores):
    monkeypatch.setenv("CPU_CORES", stated)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert machine.cpu_quota(tmp_path) == cores
