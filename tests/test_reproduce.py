import numpy as np
import pytest

from reproduce.__main__ import main
from reproduce.distributions import _verdict

from samples import checkpoint, noise


def test_items_run_at_the_smallest_size_and_set_the_papers_values_beside_ours(tmp_path):
    np.savez(tmp_path / "data.npz", x=noise(8, 32, 32, 3) // 2 + 100, y=np.arange(8) % 3)
    checkpoint(tmp_path / "net.safetensors")
    words = [f"--{name}={tmp_path}/data.npz" for name in ("train", "test")]
    words += [f"--undefended={tmp_path}/net.safetensors"]
    items = ["table1", "table2", "figure1", "figure2", "figure5", "figure7", "figure8"]
    main([*items, "--size=smoke", f"--out={tmp_path}", *words])
    assert "| [0.12, 2.58] | [0.1205, 2.577] |" in (tmp_path / "smoke/table1.md").read_text()
    assert "| 0.18 | impossible |" in (tmp_path / "smoke/table2.md").read_text()
    assert len(list(tmp_path.glob("smoke/figure*.png"))) == 5


def test_missing_data_is_explained(tmp_path):
    with pytest.raises(SystemExit, match="--train"):
        main(["figure3", f"--out={tmp_path}"])


def test_a_claim_is_judged_against_the_spread_of_its_leads():
    leads = ([0.1, 0.2, 0.15], [-0.1, -0.2, -0.15], [-0.5, 0.6, 0.1])
    words = [_verdict(np.array(lead)).partition(" (")[0] for lead in leads]
    assert words == ["held", "did not hold", "undecided"]
