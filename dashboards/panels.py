"""The three kinds of panel that the dashboards use, and their frame, in Grafana's own SDK."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

Panel = stat.Panel | bargauge.Panel | timeseries.Panel
Queries = Mapping[str, str]  # PromQL, by legend
Steps = Sequence[tuple[float | None, str]]  # colours, each from a value up

_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
_NEUTRAL: Steps = ((None, "blue"),)


def figure(title: str, meaning: str, unit: str, query: str, steps: Steps = _NEUTRAL, empty: str = "unknown") -> Panel:
    panel = stat.Panel().span(6).height(4).graph_mode(options.BigValueGraphMode.NONE).no_value(empty)
    return _filled(panel.reduce_options(_last()).thresholds(_colours(steps)), title, meaning, unit, {title: query})


def bars(title: str, meaning: str, unit: str, label: str, series: str) -> Panel:
    """A bar for each value of the label."""
    panel = bargauge.Panel().span(12).height(8).orientation(options.VizOrientation.HORIZONTAL).min(0)
    panel.display_mode(options.BarGaugeDisplayMode.BASIC).reduce_options(_last()).thresholds(_colours(_NEUTRAL))
    # Grafana hides the name of a lone bar unless it is asked for.
    panel.display_name(f"${{__field.labels.{label}}}").no_value("none")
    return _filled(panel, title, meaning, unit, {f"{{{{{label}}}}}": f"sum by ({label}) ({series})"})


def graph(title: str, meaning: str, unit: str, queries: Queries, stacked: bool = False) -> Panel:
    panel = timeseries.Panel().span(12).height(8).min(0).fill_opacity(40 if stacked else 10)
    panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL if stacked else options.StackingMode.NONE))
    legend = common.VizLegendOptions().display_mode(options.LegendDisplayMode.LIST)
    panel.legend(legend.placement(options.LegendPlacement.BOTTOM).show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    if unit == "percentunit":
        panel.max(1)
    return _filled(panel, title, meaning, unit, queries)


def board(name: str, title: str, meaning: str, labels: Mapping[str, str], panels: Sequence[Panel]) -> model.Dashboard:
    """`labels` are those that the reader can filter by, each with a metric that has it."""
    built = dashboard.Dashboard(f"Greenline: {title}").uid(f"greenline-{name}").description(meaning).tags(["greenline"])
    built.time("now-1h", "now").refresh("5s").timezone("browser").tooltip(model.DashboardCursorSync.CROSSHAIR)
    others = dashboard.DashboardLink("Greenline").type(model.DashboardLinkType.DASHBOARDS).tags(["greenline"])
    built.link(others.keep_time(True).include_vars(True))
    built.with_variable(
        dashboard.DatasourceVariable("datasource").id("datasource").label("Data source").type("prometheus")
    )
    for label, metric in {"instance": "greenline_workers", **labels}.items():
        variable = dashboard.QueryVariable(label).id(label).label(label.title()).datasource(_SOURCE)
        variable.query(f"label_values({metric}, {label})").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        variable.multi(True).include_all(True).all_value(".*").sort(model.VariableSort.ALPHABETICAL_ASC)
        built.with_variable(variable.current(model.VariableOption(selected=True, text="All", value="$__all")))
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built.build()


def _filled(panel: Panel, title: str, meaning: str, unit: str, queries: Queries) -> Panel:
    panel.title(title).description(meaning).unit(unit).datasource(_SOURCE)
    for at, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().ref_id(chr(ord("A") + at)).expr(expression).legend_format(legend)
        panel.with_target(query.range() if isinstance(panel, timeseries.Panel) else query.instant())
    return panel


def _last() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _colours(steps: Steps) -> dashboard.ThresholdsConfig:
    marks = [model.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(marks)
