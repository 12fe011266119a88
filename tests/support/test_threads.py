import os
import subprocess
import sys

import pytest

from tests.cases import ROOT

ON_ONE_CORE = """
import os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from bayes_splines.support.threads import in_parallel

def work(item):
    time.sleep(0.01)
    return threading.get_ident()

print(len(set(in_parallel(work, range(16)))))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="This system has no affinity")
def test_a_process_that_may_use_one_core_starts_one_thread():
    assert subprocess.check_output([sys.executable, "-c", ON_ONE_CORE], cwd=ROOT).strip() == b"1"
