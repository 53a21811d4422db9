//! `seqrec evaluate`.

use anyhow::Result;
use seqrec::Recommender;
use seqrec::data::Stage;
use serde_json::json;

use crate::args::EvaluateArgs;
use crate::output::{note, print, print_json};
use crate::progress::Reporter;
use crate::{source, tables};

pub fn run(args: &EvaluateArgs) -> Result<()> {
    args.compute.install_one(|device| {
        let recommender = Recommender::load(&args.model_file, device)?;
        let data = args.format.data_for(&args.sources, &recommender)?;
        let dataset = source::load(&args.data.store(None), &data, &mut Reporter::new())?;

        let mut settings = recommender.eval_settings().clone();
        settings.seen_items = args.seen.or(settings.seen_items);
        let test = recommender.evaluate(&dataset, Stage::Test, &settings)?;
        let is_training_data = test.protocol.fingerprint == recommender.fingerprint();
        if test.coverage.trained_until.is_some() && !is_training_data {
            note(
                "Note: this is not the data that the model was trained on, so only its later \
                 targets count.",
            );
        } else if !is_training_data {
            note(
                "Note: this is not the data that the model was trained on. The figures are not \
                 comparable with its run's, and are too high if it was trained on these targets.",
            );
        }
        if args.json {
            print_json(&json!({
                "model": recommender.settings().name(),
                "dataset": data.name(),
                "is_training_data": is_training_data,
                "device": seqrec::DeviceInfo::of(device).name,
                "test": test,
            }))?;
        } else {
            print(tables::metrics(&[("test", &test)]))?;
        }
        Ok(())
    })
}
