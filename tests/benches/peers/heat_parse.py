"""Prints the seconds that Heat takes to parse a template, without the time to start Python and import Heat."""

import sys
import time
from pathlib import Path

from heat.common import template_format
from oslo_config import cfg

cfg.CONF.import_opt("max_template_size", "heat.common.config")
cfg.CONF.set_override("max_template_size", 2**30)
text = Path(sys.argv[1]).read_text()
began = time.perf_counter()
template = template_format.parse(text)
print(time.perf_counter() - began)
assert template["Resources"]
