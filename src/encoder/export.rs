//! Writes an encoding to a folder of its own: `encoder.json`, and one pack that it points into.

use std::path::Path;
use std::sync::Arc;

use shardmill_operators::GroupEntries;

use super::encoding::Encoding;
use super::recipe::{FILE, Recipe};
use crate::model::error::{Error, IoContext, Result};
use crate::model::ledger::Extent;
use crate::model::paths::lies_in;
use crate::published::entries::{groups_to_frame, to_frame};
use crate::published::tables::to_ipc;
use crate::steps::signature;
use crate::store::{Disk, PackWriter, STATE, Staging, Storage};

const FRAME_VALUES: usize = 1 << 19;

impl Encoding {
    /// Writes all that it takes to encode, and no count or row, to a folder that [`Encoder::open`](super::Encoder::open)
    /// loads. An earlier export there is replaced in one step, so servers may refresh from it.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let whole = std::path::absolute(Path::new(".").join(folder)).doing("find", folder)?;
        if whole.ancestors().any(|outer| outer.join(STATE).is_dir() && lies_in(folder, outer)) {
            return Err(Error::usage(
                "it lies in a dataset, whose readers it would get in the way of; export to another folder",
            )
            .within(folder.display()));
        }
        let earlier = folder.join(FILE).exists().then(|| Recipe::from_file(&folder.join(FILE))).transpose()?;
        std::fs::create_dir_all(folder).doing("create", folder)?;
        let scratch = tempfile::Builder::new().prefix(".shardmill-").tempdir_in(folder).doing("write to", folder)?;
        let staging = Staging::new(scratch.path().to_owned(), Arc::new(Disk));
        // A name of its own, since a reader may still be in the last export's pack.
        let name =
            format!("encoder-{}-{}.pack", self.version(), signature([scratch.path().as_os_str().as_encoded_bytes()]));
        let mut pack = PackWriter::create(&staging, name)?;
        let recipe = self.write_frames(&mut pack)?;
        staging.write(FILE, &recipe.to_file()?)?;
        let is_used = !recipe.log.is_empty() || !recipe.attached.is_empty();
        for name in [Some(pack.close()).filter(|_| is_used), Some(FILE.to_owned())].into_iter().flatten() {
            staging.sync(&name)?;
            std::fs::rename(staging.path(&name), folder.join(&name))
                .and_then(|()| Disk.sync(folder))
                .doing("write to", folder)?;
        }
        let old_pack = earlier.iter().flat_map(|old| old.log.iter().chain(old.attached.values())).next();
        old_pack
            .and_then(|extent| Path::new(&extent.pack).file_name())
            .inspect(|name| _ = std::fs::remove_file(folder.join(name)));
        Ok(())
    }

    fn write_frames(&self, pack: &mut PackWriter) -> Result<Recipe> {
        let (program, mut log) = (&self.plan.program, Vec::<Extent>::new());
        let pieces = |count: usize| {
            (0..count)
                .step_by(FRAME_VALUES)
                .map(move |start| (start as u32..count.min(start + FRAME_VALUES) as u32).collect::<Vec<_>>())
        };
        for (vocabulary, layers) in program.vocabularies.iter().zip(&self.ids) {
            for (layer, slots) in
                layers.iter().flat_map(|layer| pieces(layer.interner.keys().len()).map(move |slots| (layer, slots)))
            {
                let ids: Vec<u32> = slots.iter().map(|slot| vocabulary.first_id() + layer.start + slot).collect();
                pack.append(&to_frame(
                    &vocabulary.name,
                    &layer.interner.keys().take(&slots),
                    &vec![0; ids.len()],
                    &ids,
                )?)?
                .push_to(&mut log);
            }
        }
        for (table, layers) in program.tables.iter().zip(&self.groups) {
            for layer in layers.iter() {
                let mut entries = GroupEntries {
                    keys: layer.interner.keys().clone(),
                    in_use: layer.words.clone(),
                    ..GroupEntries::default()
                };
                (0..entries.keys.len()).for_each(|_| entries.terms.push(&[]));
                pack.append(&groups_to_frame(&table.signature, &entries)?)?.push_to(&mut log);
            }
        }
        let attached = self
            .plan
            .tables
            .iter()
            .map(|(path, rows)| Ok((path.clone(), pack.append(&to_ipc(rows).map_err(Error::internal)?)?)));
        Ok(Recipe { attached: attached.collect::<Result<_>>()?, log, ..self.recipe.clone() })
    }
}
