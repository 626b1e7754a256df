from django.conf import settings
from django.db import models

from workspace.common.json_text import JsonObject
from workspace.runtime.json_field import JsonTextField


class SavedConnectionBase(models.Model):
    """Base model of a connection saved on the Providers page."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    name = models.CharField(max_length=60)
    options = JsonTextField[JsonObject]()  # the settings that are not secret
    sealed = models.TextField(blank=True)  # the key and the headers, encrypted

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="%(class)s_name")]

    def __str__(self) -> str:
        return self.name


class Connection(SavedConnectionBase):
    pass


class McpConnection(SavedConnectionBase):
    pass


class ConnectionGrant(models.Model):
    """A grant: it shares the owner's connection `provider`, from any source, with `borrower`."""

    borrower = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="loans")
    provider = models.CharField(max_length=60)
    daily_dollars = models.DecimalField(max_digits=13, decimal_places=6)
    daily_requests = models.PositiveIntegerField()  # for models whose price is unknown

    class Meta:
        db_table = "providers_loan"
        ordering = ["provider"]
        constraints = [models.UniqueConstraint(fields=["borrower", "provider"], name="one_loan")]

    def __str__(self) -> str:
        return self.provider


class EnvironmentGrant(models.Model):
    """Allows `member` to use the operator's `environment`."""

    member = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    environment = models.CharField(max_length=60)

    class Meta:
        ordering = ["environment"]
        constraints = [
            models.UniqueConstraint(fields=["member", "environment"], name="one_environment_grant")
        ]

    def __str__(self) -> str:
        return self.environment


class Spending(models.Model):
    """A grant's spending for one day, including the reservations of in-flight requests.

    It has no foreign key to `ConnectionGrant`, so revoking a grant does not reset the day's total.
    """

    borrower = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    provider = models.CharField(max_length=60)
    day = models.DateField()
    nanodollars = models.BigIntegerField(default=0)
    requests = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["borrower", "provider", "day"], name="one_day")
        ]

    def __str__(self) -> str:
        return str(self.day)


class ObservedCost(models.Model):
    """The day's highest cost of one request to a model that has no cost bound."""

    spending = models.ForeignKey(
        Spending, models.CASCADE, related_name="observed_costs", db_index=False
    )
    model = models.CharField(max_length=300)
    max_nanodollars = models.BigIntegerField(default=0)  # 0: its replies report no cost

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["spending", "model"], name="one_observed_cost")
        ]

    def __str__(self) -> str:
        return self.model


class ModelList(models.Model):
    """A provider's cached model list, which the picker shows without sending a request."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    provider = models.CharField(max_length=60)
    ids = JsonTextField[list[str]]()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "provider"], name="one_list")]

    def __str__(self) -> str:
        return self.provider
