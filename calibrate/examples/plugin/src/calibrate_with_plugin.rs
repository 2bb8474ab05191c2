//! A `calibrate` with one more model: a start-up time for the cluster, plus a rate for the bytes that operations read.

use cost_models::plan::Site;
use cost_models::units::{Bytes, Count};
use cost_models::walk::Action;
use cost_models::{Constant, Context, Ledger, Model, Refusal, Registration, Spec};

static START: Constant<Count> = Constant::new("bytes.start", 1.0);
static READ: Constant<Bytes> = Constant::new("bytes.read", 1e-9);

struct BytesRead;

cost_models::inventory::submit! { Registration(&BytesRead) }

impl Model for BytesRead {
    fn name(&self) -> &str {
        "bytes-read"
    }

    fn summary(&self) -> &str {
        "Any plan: a start-up time, and one rate for every byte that is read."
    }

    fn constants(&self) -> Vec<Spec> {
        vec![START.spec, READ.spec]
    }

    fn price(&self, context: &Context) -> Result<Ledger, Refusal> {
        let mut ledger = Ledger::default();
        let uses_cluster = context.trace.events.iter().any(|event| match &event.action {
            Action::Operation(operation) => operation.site != Site::Driver,
            action => matches!(action, Action::Job(_)),
        });
        ledger.add("startup", START.of(Count(uses_cluster.into())));
        for (index, event) in context.trace.events.iter().enumerate() {
            ledger.event = Some(index);
            if !matches!(event.action, Action::Parallel(_)) {
                event.action.for_each_input(|input| {
                    ledger.add("read", READ.of(context.trace.shape(input).in_memory() * event.times))
                });
            }
        }
        Ok(ledger)
    }
}

fn main() -> std::process::ExitCode {
    calibrate::main()
}
