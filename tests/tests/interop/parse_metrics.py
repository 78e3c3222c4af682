"""Reads an exposition on stdin with Prometheus's own parser, and prints each family's type as JSON."""

import json
import sys

from prometheus_client.parser import text_string_to_metric_families

families = text_string_to_metric_families(sys.stdin.read())
json.dump({family.name: family.type for family in families if family.samples and family.documentation}, sys.stdout)
