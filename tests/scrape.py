"""What a `/metrics` page says."""

from prometheus_client.parser import text_string_to_metric_families

from tests.cluster import get


def scrape(port):
    """Each sample of nightcrew's, by its short name and its labels' values in order of label."""
    return {
        (s.name.removeprefix("nightcrew_"), *(s.labels[key] for key in sorted(s.labels))): s.value
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for s in family.samples
    }
