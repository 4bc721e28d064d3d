"""The builders of each verb's methods, by name."""

from gammacert.methods.audit import build_audit
from gammacert.methods.count import build_count
from gammacert.methods.double_smoothing import build_double_smoothing
from gammacert.methods.exhaustive import build_prove
from gammacert.methods.map import build_map
from gammacert.methods.method import Builder
from gammacert.methods.predict import build_predict
from gammacert.methods.scan import build_scan, build_smoothed_scan
from gammacert.methods.sweep import build_sweep
from gammacert.registry import Registry

METHODS: dict[str, Registry[Builder]] = {
    "sweep": Registry("method", {"sweep": build_sweep}),
    "audit": Registry("method", {"audit": build_audit}),
    "certify": Registry(
        "method",
        {"map": build_map, "count": build_count, "double-smoothing": build_double_smoothing},
    ),
    "predict": Registry("method", {"predict": build_predict}),
    "prove": Registry("method", {"prove": build_prove}),
    "scan": Registry("method", {"scan": build_scan, "smoothed": build_smoothed_scan}),
}
