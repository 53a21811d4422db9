//! Each step's pieces, in order.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

use crate::batcher::{Batcher, Order, Sharing};
use crate::piece::Piece;

/// More threads than this would only wait for the one that launches the kernels.
const MOST_MAKERS: usize = 8;

pub(crate) enum Feed<'scope> {
    /// The CPU makes a batch with the threads that then train on it.
    OnDemand { batcher: &'scope Batcher<'scope>, order: Order, prepared: Option<Vec<Piece>> },
    /// While devices work, threads take turns to make the coming steps.
    Ahead { first_step: u32, makers: Vec<Receiver<Vec<Piece>>> },
}

impl<'scope> Feed<'scope> {
    /// Starts after `first_step` steps. The threads end when the feed is dropped.
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        batcher: &'scope Batcher<'scope>,
        sharing: Sharing,
        first_step: u32,
    ) -> Self {
        if let Sharing::Threads = sharing {
            return Self::OnDemand { batcher, order: Order::default(), prepared: None };
        }
        let count = (rayon::current_num_threads() - 1).clamp(1, MOST_MAKERS);
        let makers = (0..count).map(|turn| {
            let (sender, receiver) = sync_channel(1);
            scope.spawn(move || {
                let mut order = Order::default();
                (first_step + turn as u32..)
                    .step_by(count)
                    .try_for_each(|step| sender.send(batcher.pieces(step, sharing, &mut order)))
            });
            receiver
        });
        Self::Ahead { first_step, makers: makers.collect() }
    }

    /// Makes the pieces that will be asked for next, unless other threads do.
    pub fn prepare(&mut self, steps_taken: u32) {
        if let Self::OnDemand { batcher, order, prepared } = self {
            *prepared = Some(batcher.pieces(steps_taken, Sharing::Threads, order));
        }
    }

    /// The pieces of the step that follows `steps_taken` others. Ask for each step once, in turn.
    pub fn pieces(&mut self, steps_taken: u32) -> Vec<Piece> {
        match self {
            Self::OnDemand { batcher, order, prepared } => prepared
                .take()
                .unwrap_or_else(|| batcher.pieces(steps_taken, Sharing::Threads, order)),
            Self::Ahead { first_step, makers } => {
                let maker = &makers[(steps_taken - *first_step) as usize % makers.len()];
                maker.recv().expect("a maker runs until the feed is dropped")
            }
        }
    }
}
