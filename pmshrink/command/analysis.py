"""The command's steps, from top to bottom: read, check, fit, select and write."""

from argparse import Namespace

from pmshrink._base.options import one_of
from pmshrink.command import outputs
from pmshrink.command.modelling import model_of
from pmshrink.command.printing import print_meaning, print_predictions
from pmshrink.command.reading import read_table
from pmshrink.families import FAMILIES
from pmshrink.handover.groups import refuse_group_labels
from pmshrink.inference.methods import METHODS
from pmshrink.reporting.scope import horizon_of, require_reportable
from pmshrink.selection import select
from pmshrink.selection.costs import Costs


def run(args: Namespace) -> None:
    if args.list_families:
        print(*FAMILIES, sep="\n")
        return
    one_of("--method", args.method, ["auto", *METHODS])
    if args.family is not None:
        one_of("--family", args.family, FAMILIES)
    outputs.require_writable(args)
    table = read_table(args)
    model = model_of(table, args)

    # Whatever a later step would refuse is refused now, before the fit.
    data, costs = model.dataset, dict(args.costs) if args.costs else None
    groups = None if args.hold_out is None else table[args.hold_out]
    data.held_together(groups)
    Costs.of(costs, data.design)
    horizon = horizon_of(data, args.time, args.within)
    if args.size and args.size > (most := len(data.design.terms) - len(model.unpenalized)):
        raise ValueError(f"--size is {args.size}, but the terms to choose from are only {most}.")
    if args.report:
        require_reportable(data, horizon, is_cross_validated=True)
    if args.calculator:
        refuse_group_labels(data.design, data.outcome, "Leave out that term, or --calculator.")
    if args.check:
        print_meaning(model)
        return

    common = {"seed": args.seed, "n_jobs": args.jobs}
    fit = model.fit(args.method, draws=args.draws, chains=args.chains, **common)
    print(fit.summary(), end="\n\n")
    selection = select(fit, max_size=args.max_size, groups=groups, costs=costs, **common)
    print(selection.summary(), end="\n\n")
    if args.save:  # first, as it is of use even if no size can be suggested
        outputs.save_selection(selection, args)
    small = selection.submodel(args.size)
    print(small.summary(), end="\n\n")
    if args.report:
        outputs.write_report(fit, selection, args, horizon)
    if args.calculator:
        outputs.write_calculator(small, args, horizon)
    print_predictions(fit, small, horizon)
