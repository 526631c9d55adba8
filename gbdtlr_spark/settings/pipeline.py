"""The daily loop."""

from gbdtlr_spark.settings.section import Section


class Pipeline(Section):
    pass
