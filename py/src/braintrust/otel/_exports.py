"""The public names of this package. It holds nothing but imports, which are made on first use."""

from .exporter import OtelExporter as OtelExporter
from .filters import (
    FILTER_PREFIXES as FILTER_PREFIXES,
    AISpanProcessor as AISpanProcessor,
    is_root_span as is_root_span,
)
from .processor import (
    BraintrustSpanProcessor as BraintrustSpanProcessor,
    add_braintrust_span_processor as add_braintrust_span_processor,
)
from .propagation import (
    add_parent_to_baggage as add_parent_to_baggage,
    add_span_parent_to_baggage as add_span_parent_to_baggage,
    context_from_span_export as context_from_span_export,
    parent_from_headers as parent_from_headers,
)
