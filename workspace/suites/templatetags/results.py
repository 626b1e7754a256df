from django import template

from workspace.suites.reports import charts, summary_text

register = template.Library()
register.filter("rate", summary_text.format_percent)
register.filter(summary_text.format_latency)
register.filter(summary_text.describe_auxiliary_costs)
register.filter(summary_text.describe_baseline)
register.filter(summary_text.describe_lower_bound)
register.filter(summary_text.describe_requests)
register.filter(summary_text.truncate_label)
register.filter(summary_text.format_cost_per_correct)
register.filter(summary_text.format_total_cost)
register.filter(charts.build_accuracy_plot)
