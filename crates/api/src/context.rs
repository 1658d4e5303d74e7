//! The environment of a job: who receives its warnings and progress, and which inputs it has read.

use std::path::{Path, PathBuf};

use bagwatch_engine::model::Model;
use bagwatch_engine::records::RecordBlock;
use bagwatch_formats::records::{self, RecordDiagnostics};
use bagwatch_ingest::{Input, InputError};

use crate::{Error, Source};

/// Receives the completed count and the total count.
pub type ProgressCallback = Box<dyn FnMut(u64, u64) + Send>;

/// Receives a job's warnings and progress while it runs. `()` ignores both.
pub trait Listener: Sync {
    /// Called once for each warning, as soon as it is known.
    fn on_warning(&self, _message: &str) {}

    /// `unit` is the plural of what is counted, followed by "at most" if the job may finish early.
    fn start_progress(&self, _unit: &'static str) -> ProgressCallback {
        Box::new(|_, _| {})
    }
}

impl Listener for () {}

/// What a job used an input for. Its `Debug` form labels the input on a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    /// A model or network file.
    Model,
    /// An event log.
    Log,
    /// The ground truth of a log.
    Truth,
    /// Records to learn from, or cases to answer.
    Records,
    /// A field mapping for another tool's log.
    Mapping,
}

/// The inputs and warnings of a job.
#[derive(Clone, Default)]
pub struct Provenance {
    /// The display name of each input, in the order read.
    pub inputs: Vec<(FileRole, String)>,
    /// Every warning, in the order issued.
    pub warnings: Vec<String>,
    files: Vec<(FileRole, PathBuf)>,
}

impl Provenance {
    pub(crate) fn add_file(&mut self, role: FileRole, path: &Path) {
        self.inputs.push((role, path.display().to_string()));
        self.files.push((role, path.into()));
    }

    pub(crate) fn get_model_path(&self) -> Option<&Path> {
        self.files.iter().find(|(role, _)| *role == FileRole::Model).map(|(_, path)| &**path)
    }

    /// The role of the file at `path`, if the job read it under any name.
    pub(crate) fn find_file_role(&self, path: &Path) -> Option<FileRole> {
        let target = path.canonicalize().ok().filter(|target| target.is_file())?;
        let is_target = |input: &Path| input.canonicalize().is_ok_and(|input| input == target);
        self.files.iter().find(|(_, input)| is_target(input)).map(|&(role, _)| role)
    }

    /// Fails if writing `output` would replace a file that the job read.
    pub fn check_not_input(&self, output: &Path) -> Result<(), Error> {
        let Some(role) = self.find_file_role(output) else { return Ok(()) };
        let role = format!("{role:?}").to_lowercase();
        let problem = format!("cannot write {}: it is the {role} file that was read", output.display());
        Err(Error::invalid_option(problem, "give the output another name"))
    }
}

/// The mutable state of one job.
pub struct Context<'a> {
    listener: &'a dyn Listener,
    /// What the job has read and warned of so far.
    pub provenance: Provenance,
}

impl<'a> Context<'a> {
    /// `model_path` is the file that the job's model was read from, if there is one.
    pub fn new(listener: &'a dyn Listener, model_path: Option<&Path>) -> Self {
        let mut provenance = Provenance::default();
        model_path.inspect(|path| provenance.add_file(FileRole::Model, path));
        Self { listener, provenance }
    }

    pub(crate) fn add_warnings(&mut self, messages: impl IntoIterator<Item = String>) {
        for message in messages {
            self.listener.on_warning(&message);
            self.provenance.warnings.push(message);
        }
    }

    pub(crate) fn start_progress(&self, unit: &'static str) -> ProgressCallback {
        self.listener.start_progress(unit)
    }

    pub(crate) fn open_input<'s>(&mut self, role: FileRole, source: &'s Source) -> Result<Input<'s>, InputError> {
        match source {
            Source::Path(path) => self.provenance.add_file(role, path),
            // The bytes may be a copy of the file of that name, which an output must not replace either.
            Source::Bytes { name, .. } => self.provenance.add_file(role, Path::new(name)),
            Source::DataFrame { name, .. } => self.provenance.inputs.push((role, name.clone())),
        }
        source.open()
    }

    pub(crate) fn read_records(
        &mut self,
        source: &Source,
        model: &Model,
        keep_names: bool,
        visit: &mut dyn FnMut(RecordBlock),
    ) -> Result<RecordDiagnostics, InputError> {
        // A file may be a workbook, which cannot be read as a text stream.
        let diagnostics = if let Source::Path(path) = source {
            self.provenance.add_file(FileRole::Records, path);
            (if keep_names { records::read_with_names } else { records::read_records })(path, model, visit)?
        } else {
            records::read_input(self.open_input(FileRole::Records, source)?, model, keep_names, visit)?
        };
        self.add_warnings(diagnostics.format_messages());
        Ok(diagnostics)
    }
}
