//! A module's parameters, by name and on the host.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Tensor, TensorData};
use seqrec_kernels::{DeviceError, all_to_host};

/// One float parameter of a module.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its path, such as `blocks.0.feed.up.weight`.
    pub name: String,
    /// Its id within this process.
    pub id: ParamId,
    /// Its value, with every dimension after the first flattened into one.
    pub value: Tensor<2>,
    /// Its real shape.
    pub shape: Vec<usize>,
}

/// Every float parameter of `module`, in the order of its fields.
pub fn parameters(module: &impl Module) -> Vec<Parameter> {
    #[derive(Default)]
    struct Collector {
        path: Vec<Option<String>>,
        found: Vec<Parameter>,
    }

    impl ModuleVisitor for Collector {
        fn enter_module(&mut self, name: &str, container: &str) {
            // An enum's variant is left out, so a model has the same names inside `AnyModel`.
            self.path.push((!container.starts_with("Enum:")).then(|| name.to_owned()));
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.path.pop();
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let name = self.path.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(".");
            let shape = param.dims().to_vec();
            let value =
                param.val().without_autodiff().reshape([shape[0], shape[1..].iter().product()]);
            self.found.push(Parameter { name, id: param.id, value, shape });
        }
    }

    let mut collector = Collector::default();
    module.visit(&mut collector);
    collector.found
}

/// Gives each float parameter the value that `value` returns for its place in [`parameters`].
///
/// The number of rows may change. A parameter on an autodiff device stays one.
pub fn replace_parameters<M: Module>(module: M, value: impl FnMut(usize) -> Tensor<2>) -> M {
    struct Replacer<F> {
        value: F,
        place: usize,
    }

    impl<F: FnMut(usize) -> Tensor<2>> ModuleMapper for Replacer<F> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let new = (self.value)(self.place);
            self.place += 1;
            param.map(|old| {
                let mut shape = old.dims();
                shape[0] = new.dims()[0];
                let new = new.reshape(shape);
                if old.is_autodiff() {
                    new.autodiff().set_require_grad(old.is_require_grad())
                } else {
                    new
                }
            })
        }
    }

    module.map(&mut Replacer { value, place: 0 })
}

/// Numbers with a shape, on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// The numbers, row by row.
    pub values: Vec<f32>,
}

/// Arrays by name: a model's weights as they are stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights(pub BTreeMap<String, Array>);

/// Stored weights that do not fit a model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("weight {name} should have shape {expected:?}, but {}", found.as_ref().map_or("is missing".to_owned(), |shape| format!("has {shape:?}")))]
pub struct WeightsError {
    name: String,
    expected: Vec<usize>,
    found: Option<Vec<usize>>,
}

impl Weights {
    /// Copies a module's parameters from their device.
    pub fn of(module: &impl Module) -> Result<Self, DeviceError> {
        let parameters = parameters(module);
        let values = all_to_host(parameters.iter().map(|each| each.value.clone()).collect())?;
        let arrays = parameters
            .into_iter()
            .zip(values)
            .map(|(Parameter { name, shape, .. }, values)| (name, Array { shape, values }));
        Ok(Self(arrays.collect()))
    }

    /// Removes the array called `name`, which must have this shape.
    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, WeightsError> {
        match self.0.remove(name) {
            Some(array) if array.shape == shape => Ok(array.values),
            other => Err(WeightsError {
                name: name.to_owned(),
                expected: shape.to_vec(),
                found: other.map(|array| array.shape),
            }),
        }
    }

    /// Puts these weights into `module`.
    pub fn load_into<M: Module>(mut self, module: M) -> Result<M, WeightsError> {
        let mut values = Vec::new();
        for Parameter { name, value, shape, .. } in parameters(&module) {
            let data = TensorData::new(self.take(&name, &shape)?, value.dims());
            values.push(Tensor::from_data(data, &value.device()));
        }
        Ok(replace_parameters(module, |place| values[place].clone()))
    }

    /// Adds other weights, under `prefix`.
    pub fn add_group(&mut self, prefix: &str, group: Self) {
        self.0.extend(group.0.into_iter().map(|(name, array)| (format!("{prefix}/{name}"), array)));
    }

    /// Removes the weights that were added under `prefix`.
    pub fn take_group(&mut self, prefix: &str) -> Self {
        let prefix = format!("{prefix}/");
        let group = self.0.extract_if(.., |name, _| name.starts_with(&prefix));
        Self(group.map(|(name, array)| (name[prefix.len()..].to_owned(), array)).collect())
    }
}
