//! Continuing from an earlier model.

use seqrec_data::{ItemId, Vocabulary};
use seqrec_models::{AnyModel, Model, Weights, parameters};
use seqrec_train::TrainError;

use crate::model_file::Description;
use crate::{Error, Recommender};

/// Where each of the earlier model's items is in `items`, which has them all.
fn places<'a>(
    earlier: &'a Recommender,
    items: &'a Vocabulary<ItemId>,
) -> impl Iterator<Item = usize> {
    earlier.items().names().filter_map(|name| items.get(name)).map(ItemId::index)
}

/// The model of `description`, with the weights of `earlier` wherever it has any.
pub(super) fn model(
    description: &mut Description,
    earlier: &Recommender,
    device: &crate::Device,
) -> Result<AnyModel, Error> {
    let (stats, old) = (&mut description.model.stats, &earlier.description.model.stats);
    // The time tables were learnt on these scales.
    stats.time_scales = old.time_scales;
    // The newer log may hold the older one, or only the days since.
    for (place, &events) in places(earlier, &description.items).zip(&old.item_counts) {
        stats.item_counts[place] = stats.item_counts[place].max(events);
    }

    let fresh = description.model.init(device)?;
    let (mut weights, mut initial) = (Weights::of(earlier.model())?, Weights::of(&fresh)?);
    let item_tables = fresh.item_parameters();
    for table in parameters(&fresh).into_iter().filter(|table| item_tables.contains(&table.id)) {
        let (Some(learnt), Some(mut grown)) =
            (weights.0.get_mut(&table.name), initial.0.remove(&table.name))
        else {
            continue;
        };
        let width = table.value.dims()[1];
        for (place, row) in places(earlier, &description.items).zip(learnt.values.chunks(width)) {
            grown.values[place * width..][..width].copy_from_slice(row);
        }
        *learnt = grown;
    }
    Ok(weights.load_into(fresh).map_err(TrainError::from)?)
}
