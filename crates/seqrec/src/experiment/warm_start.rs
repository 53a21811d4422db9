//! Continuing from an earlier model.

use seqrec_data::Dataset;
use seqrec_models::{AnyModel, Model, Weights, parameters};
use seqrec_train::TrainError;

use crate::model_file::Description;
use crate::{Error, Recommender};

/// The model of `description`, with the weights of `earlier` wherever it has any.
pub(super) fn model(
    description: &mut Description,
    earlier: &Recommender,
    dataset: &Dataset,
    device: &crate::Device,
) -> Result<AnyModel, Error> {
    let Description { model: config, items, users, .. } = description;
    // Where each of the earlier model's items and users is now. They are all still there.
    let item_places: Vec<usize> =
        earlier.items().names().filter_map(|name| Some(items.get(name)?.index())).collect();
    let old_users = earlier.description.users.iter().flat_map(|users| users.names());
    let user_places: Vec<usize> =
        old_users.filter_map(|name| Some(users.as_ref()?.get(name)?.index())).collect();

    let (stats, old) = (&mut config.stats, &earlier.description.model.stats);
    // The time tables were learnt on these scales.
    stats.time_scales = old.time_scales;
    // The newer log may hold the older one, or only the days since.
    for (&place, &events) in item_places.iter().zip(&old.item_counts) {
        stats.item_counts[place] = stats.item_counts[place].max(events);
    }
    let categories = dataset.categories().cloned().unwrap_or_default();
    stats.categories =
        old.categories.as_ref().map(|old| old.grown(earlier.items(), items, &categories));

    let fresh = config.init(device)?;
    let (mut weights, mut initial) = (Weights::of(earlier.model())?, Weights::of(&fresh)?);
    let tables = [(fresh.item_parameters(), item_places), (fresh.user_parameters(), user_places)];
    for table in parameters(&fresh) {
        let (Some((_, places)), Some(learnt), Some(mut grown)) = (
            tables.iter().find(|(ids, _)| ids.contains(&table.id)),
            weights.0.get_mut(&table.name),
            initial.0.remove(&table.name),
        ) else {
            continue;
        };
        let width = table.value.dims()[1];
        for (place, row) in places.iter().zip(learnt.values.chunks(width)) {
            grown.values[place * width..][..width].copy_from_slice(row);
        }
        *learnt = grown;
    }
    Ok(weights.load_into(fresh).map_err(TrainError::from)?)
}
