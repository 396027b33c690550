//! Evaluates device selectors, which are CEL expressions, once for each device.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::HashMap as Fields;
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, Env, ExecutionError, Program, RuntimeOptions, Value, extensions};
use foldhash::HashMap;
use regex::Regex;

use super::inventory::Stocked;
use crate::model::devices::{Attribute, Device, Selector};
use crate::model::{Quantity, Text};

/// The steps that all the loops of one evaluation may take. A device has 32 attributes at most.
const MOST_ITERATIONS: u64 = 2000;
/// Past either, all is forgotten.
const MOST_EXPRESSIONS: usize = 4096;
const MOST_VERDICTS: usize = 1_000_000;
const LONGEST_QUOTE: usize = 120;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    let added = (env.add_extension(extensions::strings))
        .and(env.add_library(
            extensions::Lists::default().with_max_range_size(MOST_ITERATIONS as usize),
        ))
        .and(env.add_extension(extensions::sets))
        .and(env.add_extension(extensions::bindings))
        .and(env.add_extension(extensions::two_var_comprehensions))
        .and(env.add_extension(extensions::network));
    added.expect("the extensions do not overlap");
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.into()
});

/// Kubernetes gives an empty map for a domain that a device lacks.
static DOMAIN_LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(device\s*\.\s*(?:attributes|capacity))\s*\[([^?\[\]][^\[\]]*)\]")
        .expect("it is valid")
});

#[derive(Default)]
pub struct Selectors(RefCell<Cache>);

#[derive(Default)]
struct Cache {
    by_expression: HashMap<Text, Compiled>,
    verdicts: usize,
}

struct Compiled {
    program: Result<Program, Text>,
    verdicts: HashMap<u64, Result<bool, Text>>,
}

/// A quantity, in thousandths, or a version.
#[derive(Debug, PartialEq, Eq)]
enum Measure {
    Quantity(i128),
    Version(semver::Version),
}

impl Selectors {
    /// Keeps the devices that pass. An error does not mean "no match", and says what went wrong.
    pub fn narrow(&self, selector: &Selector, devices: &mut Vec<Stocked>) -> Result<(), Text> {
        let Cache { by_expression, verdicts } = &mut *self.0.borrow_mut();
        if by_expression.len() > MOST_EXPRESSIONS || *verdicts > MOST_VERDICTS {
            (*by_expression, *verdicts) = Default::default();
        }
        let compiled = by_expression.entry(selector.0.clone()).or_insert_with(|| {
            let program =
                ENV.compile(&DOMAIN_LOOKUP.replace_all(&selector.0, "$1[?$2].orValue({})"));
            let program = program.map_err(|_| "Muster cannot parse it".into());
            Compiled { program, verdicts: HashMap::default() }
        });
        let (mut context, mut failure) = (None, None);
        devices.retain(|it| {
            if failure.is_some() {
                return false;
            }
            let verdict = compiled.verdicts.entry(it.serial).or_insert_with(|| {
                *verdicts += 1;
                let program = compiled.program.as_ref().map_err(Text::clone)?;
                evaluate(program, it.device, context.get_or_insert_with(with_functions))
            });
            verdict.clone().unwrap_or_else(|error| failure.insert(error).is_empty())
        });
        match failure {
            Some(error) => Err(format!("selector {} fails: {error}", quoted(selector)).into()),
            None => Ok(()),
        }
    }
}

/// On one line, and cut short.
pub fn quoted(selector: &Selector) -> String {
    let line = selector.0.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}...`", &line[..end]),
        None => format!("`{line}`"),
    }
}

fn evaluate(program: &Program, device: &Device, context: &mut Context) -> Result<bool, Text> {
    let attributes = device.attributes.iter().filter_map(|(name, attribute)| {
        let value = match attribute {
            Attribute::Bool(it) => Value::Bool(*it),
            Attribute::Int(it) => Value::Int(*it),
            Attribute::String(it) => it.as_str().into(),
            Attribute::Version(it) => version(it).ok()?.into(),
            Attribute::Other(_) => return None,
        };
        Some((name, value))
    });
    let capacity = device.capacity.iter();
    let capacity = capacity.map(|(name, it)| (name, Measure::Quantity(it.millis()).into()));
    let fields = Fields::from([
        ("driver", device.id.driver.as_str().into()),
        ("attributes", by_domain(attributes)),
        ("capacity", by_domain(capacity)),
        ("allowMultipleAllocations", Value::Bool(false)),
    ]);
    context.add_variable_from_value("device", fields);
    match program.execute(context) {
        Ok(Value::Bool(verdict)) => Ok(verdict),
        Ok(_) => Err("its result is not true or false".into()),
        Err(error) => Err(error.to_string().chars().take(LONGEST_QUOTE).collect()),
    }
}

fn by_domain<'a>(values: impl Iterator<Item = (&'a Text, Value)>) -> Value {
    let mut domains = Fields::<&str, Fields<&str, Value>>::new();
    for (name, value) in values {
        let (domain, name) = name.split_once('/').unwrap_or_default();
        domains.entry(domain).or_default().insert(name, value);
    }
    domains.into()
}

/// Kubernetes' libraries for quantities and versions.
fn with_functions() -> Context<'static, 'static> {
    type Outcome = Result<Value, ExecutionError>;
    let mut context = Context::with_env(ENV.clone());
    for (make, test, parse) in [
        ("quantity", "isQuantity", quantity as fn(&str) -> Result<Measure, ExecutionError>),
        ("semver", "isSemver", version),
    ] {
        let added = context
            .add_function(make, move |text: Arc<String>| -> Outcome { Ok(parse(&text)?.into()) })
            .and(context.add_function(test, move |text: Arc<String>| parse(&text).is_ok()));
        added.expect("the names are free");
    }
    let unary = ["sign", "isInteger", "asInteger", "asApproximateFloat", "major", "minor", "patch"];
    for name in unary {
        let method = move |This(this): This<Value>| -> Outcome { Measure::of(&this)?.part(name) };
        context.add_function(name, method).expect("the name is free");
    }
    for name in ["compareTo", "isGreaterThan", "isLessThan", "add", "sub"] {
        let method = move |This(this): This<Value>, other: Value| -> Outcome {
            match other {
                Value::Int(units) => {
                    Measure::of(&this)?.with(name, &Measure::Quantity(i128::from(units) * 1000))
                }
                _ => Measure::of(&this)?.with(name, Measure::of(&other)?),
            }
        };
        context.add_function(name, method).expect("the name is free");
    }
    context
}

fn quantity(text: &str) -> Result<Measure, ExecutionError> {
    let parsed = Quantity::parse(text).map_err(|it| ExecutionError::function_error("quantity", it));
    Ok(Measure::Quantity(parsed?.millis()))
}

fn version(text: &str) -> Result<Measure, ExecutionError> {
    let parsed =
        semver::Version::parse(text).map_err(|it| ExecutionError::function_error("semver", it))?;
    Ok(Measure::Version(semver::Version { build: Default::default(), ..parsed }))
}

impl Measure {
    fn of(value: &Value) -> Result<&Self, ExecutionError> {
        let measure = if let Value::Opaque(it) = value { it.downcast_ref() } else { None };
        measure.ok_or_else(|| ExecutionError::unsupported_target_type(value.clone()))
    }

    fn part(&self, method: &str) -> Result<Value, ExecutionError> {
        let whole = |millis: i128| i64::try_from(millis / 1000).ok().filter(|_| millis % 1000 == 0);
        let value = match (self, method) {
            (Self::Quantity(it), "sign") => Some(Value::Int(it.signum() as i64)),
            (Self::Quantity(it), "isInteger") => Some(Value::Bool(whole(*it).is_some())),
            (Self::Quantity(it), "asInteger") => whole(*it).map(Value::Int),
            (Self::Quantity(it), "asApproximateFloat") => Some(Value::Float(*it as f64 / 1e3)),
            (Self::Version(it), "major") => it.major.try_into().ok().map(Value::Int),
            (Self::Version(it), "minor") => it.minor.try_into().ok().map(Value::Int),
            (Self::Version(it), "patch") => it.patch.try_into().ok().map(Value::Int),
            _ => None,
        };
        value.ok_or_else(|| ExecutionError::function_error(method, "it has no such value"))
    }

    fn with(&self, method: &str, other: &Self) -> Result<Value, ExecutionError> {
        let order = match (self, other, method) {
            (Self::Quantity(a), Self::Quantity(b), "add") => {
                return Ok(Self::Quantity(a.saturating_add(*b)).into());
            }
            (Self::Quantity(a), Self::Quantity(b), "sub") => {
                return Ok(Self::Quantity(a.saturating_sub(*b)).into());
            }
            (Self::Quantity(a), Self::Quantity(b), _) => a.cmp(b),
            (Self::Version(a), Self::Version(b), _) => a.cmp(b),
            _ => return Err(ExecutionError::function_error(method, "the types differ")),
        };
        Ok(match method {
            "isGreaterThan" => Value::Bool(order == Ordering::Greater),
            "isLessThan" => Value::Bool(order == Ordering::Less),
            _ => Value::Int(order as i64),
        })
    }
}

impl Opaque for Measure {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

impl From<Measure> for Value {
    fn from(measure: Measure) -> Self {
        Self::Opaque(Arc::new(measure))
    }
}
