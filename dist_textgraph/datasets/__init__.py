"""The papers' public benchmark datasets: `catalog` describes them, and `download` fetches one."""
