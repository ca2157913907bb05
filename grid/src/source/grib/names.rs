//! cfgrib's names for the common parameters, and for the kinds of level.

/// A discipline, a category and a number, from code table 4.2.
pub(super) type Parameter = (u8, u8, u8);

/// What else must hold for a name.
#[derive(Clone, Copy)]
enum On {
    Any,
    /// A type of surface, from code table 4.5.
    Surface(u8),
    /// So many metres above the ground.
    Height(u16),
}

const GROUND: On = On::Surface(1);
const ABOVE_GROUND: u8 = 103;
/// From code table 4.10.
const AVERAGE: u8 = 0;
const SUM: u8 = 1;
const MAXIMUM: u8 = 2;
const MINIMUM: u8 = 3;

/// With a name, units and a long name. The first that fits is taken.
type Row = (Parameter, On, &'static str, &'static str, &'static str);

const AT_ONE_TIME: &[Row] = &[
    ((0, 0, 0), On::Height(2), "t2m", "K", "2 metre temperature"),
    ((0, 0, 0), On::Any, "t", "K", "Temperature"),
    ((0, 0, 2), On::Any, "pt", "K", "Potential temperature"),
    ((0, 0, 4), On::Any, "tmax", "K", "Maximum temperature"),
    ((0, 0, 5), On::Any, "tmin", "K", "Minimum temperature"),
    ((0, 0, 6), On::Height(2), "d2m", "K", "2 metre dewpoint temperature"),
    ((0, 0, 6), On::Any, "dpt", "K", "Dew point temperature"),
    ((0, 0, 17), GROUND, "skt", "K", "Skin temperature"),
    ((0, 1, 0), On::Height(2), "sh2", "kg kg**-1", "2 metre specific humidity"),
    ((0, 1, 0), On::Any, "q", "kg kg**-1", "Specific humidity"),
    ((0, 1, 1), On::Height(2), "r2", "%", "2 metre relative humidity"),
    ((0, 1, 1), On::Any, "r", "%", "Relative humidity"),
    ((0, 1, 3), On::Any, "pwat", "kg m**-2", "Precipitable water"),
    ((0, 1, 7), On::Any, "prate", "kg m**-2 s**-1", "Precipitation rate"),
    ((0, 1, 11), On::Any, "sde", "m", "Snow depth"),
    ((0, 1, 22), On::Any, "clwmr", "kg kg**-1", "Cloud mixing ratio"),
    ((0, 1, 52), GROUND, "tprate", "kg m**-2 s**-1", "Total precipitation rate"),
    ((0, 1, 64), On::Any, "tcwv", "kg m**-2", "Total column vertically-integrated water vapour"),
    ((0, 1, 83), On::Any, "clwc", "kg kg**-1", "Specific cloud liquid water content"),
    ((0, 1, 84), On::Any, "ciwc", "kg kg**-1", "Specific cloud ice water content"),
    ((0, 2, 0), On::Height(10), "wdir10", "Degree true", "10 metre wind direction"),
    ((0, 2, 0), On::Any, "wdir", "Degree true", "Wind direction"),
    ((0, 2, 1), On::Height(10), "si10", "m s**-1", "10 metre wind speed"),
    ((0, 2, 1), On::Height(100), "si100", "m s**-1", "100 metre wind speed"),
    ((0, 2, 1), On::Any, "ws", "m s**-1", "Wind speed"),
    ((0, 2, 2), On::Height(10), "u10", "m s**-1", "10 metre U wind component"),
    ((0, 2, 2), On::Height(100), "u100", "m s**-1", "100 metre U wind component"),
    ((0, 2, 2), On::Height(200), "u200", "m s**-1", "200 metre U wind component"),
    ((0, 2, 2), On::Any, "u", "m s**-1", "U component of wind"),
    ((0, 2, 3), On::Height(10), "v10", "m s**-1", "10 metre V wind component"),
    ((0, 2, 3), On::Height(100), "v100", "m s**-1", "100 metre V wind component"),
    ((0, 2, 3), On::Height(200), "v200", "m s**-1", "200 metre V wind component"),
    ((0, 2, 3), On::Any, "v", "m s**-1", "V component of wind"),
    ((0, 2, 8), On::Any, "w", "Pa s**-1", "Vertical velocity"),
    ((0, 2, 9), On::Any, "wz", "m s**-1", "Geometric vertical velocity"),
    ((0, 2, 10), On::Any, "absv", "s**-1", "Absolute vorticity"),
    ((0, 2, 12), On::Any, "vo", "s**-1", "Vorticity (relative)"),
    ((0, 2, 13), On::Any, "d", "s**-1", "Divergence"),
    ((0, 2, 14), On::Any, "pv", "K m**2 kg**-1 s**-1", "Potential vorticity"),
    ((0, 2, 22), On::Height(10), "i10fg", "m s**-1", "Instantaneous 10 metre wind gust"),
    ((0, 2, 22), On::Any, "gust", "m s**-1", "Wind speed (gust)"),
    ((0, 3, 0), GROUND, "sp", "Pa", "Surface pressure"),
    ((0, 3, 0), On::Surface(101), "msl", "Pa", "Mean sea level pressure"),
    ((0, 3, 0), On::Any, "pres", "Pa", "Pressure"),
    ((0, 3, 1), On::Any, "prmsl", "Pa", "Pressure reduced to MSL"),
    ((0, 3, 4), On::Any, "z", "m**2 s**-2", "Geopotential"),
    ((0, 3, 5), GROUND, "orog", "m", "Orography"),
    ((0, 3, 5), On::Any, "gh", "gpm", "Geopotential height"),
    ((0, 3, 6), On::Any, "h", "m", "Geometrical height"),
    ((0, 3, 18), On::Any, "blh", "m", "Boundary layer height"),
    ((0, 4, 7), GROUND, "sdswrf", "W m**-2", "Surface downward short-wave radiation flux"),
    ((0, 4, 9), GROUND, "snswrf", "W m**-2", "Surface net short-wave radiation flux"),
    ((0, 5, 3), GROUND, "sdlwrf", "W m**-2", "Surface downward long-wave radiation flux"),
    ((0, 5, 5), GROUND, "snlwrf", "W m**-2", "Surface net long-wave radiation flux"),
    ((0, 6, 1), On::Any, "tcc", "%", "Total Cloud Cover"),
    ((0, 6, 3), On::Any, "lcc", "%", "Low cloud cover"),
    ((0, 6, 4), On::Any, "mcc", "%", "Medium cloud cover"),
    ((0, 6, 5), On::Any, "hcc", "%", "High cloud cover"),
    ((0, 6, 32), On::Any, "cc", "(0 - 1)", "Fraction of cloud cover"),
    ((0, 7, 6), On::Any, "cape", "J kg**-1", "Convective available potential energy"),
    ((0, 7, 7), On::Any, "cin", "J kg**-1", "Convective inhibition"),
    ((0, 19, 0), On::Any, "vis", "m", "Visibility"),
    ((0, 19, 11), On::Any, "tke", "J kg**-1", "Turbulent kinetic energy"),
    ((2, 0, 0), GROUND, "lsm", "(0 - 1)", "Land-sea mask"),
    ((2, 0, 1), GROUND, "fsr", "m", "Forecast surface roughness"),
    ((10, 0, 3), On::Any, "swh", "m", "Significant height of combined wind waves and swell"),
    ((10, 2, 0), GROUND, "siconc", "(0 - 1)", "Sea ice area fraction"),
    ((10, 3, 0), GROUND, "sst", "K", "Sea surface temperature"),
];

const OVER_A_PERIOD: &[(u8, Row)] = &[
    (MAXIMUM, ((0, 0, 0), On::Height(2), "mx2t", "K", "Time-maximum 2 metre temperature")),
    (MINIMUM, ((0, 0, 0), On::Height(2), "mn2t", "K", "Time-minimum 2 metre temperature")),
    (MAXIMUM, ((0, 0, 4), On::Any, "tmax", "K", "Maximum temperature")),
    (MINIMUM, ((0, 0, 5), On::Any, "tmin", "K", "Minimum temperature")),
    (SUM, ((0, 0, 10), GROUND, "slhf", "J m**-2", "Time-integrated surface latent heat net flux")),
    (SUM, ((0, 0, 11), GROUND, "sshf", "J m**-2", "Time-integrated surface sensible heat net flux")),
    (SUM, ((0, 1, 8), GROUND, "tp", "kg m**-2", "Total Precipitation")),
    (SUM, ((0, 1, 52), GROUND, "tp", "kg m**-2", "Total Precipitation")),
    // ECMWF's own number, in metres.
    (SUM, ((0, 1, 193), GROUND, "tp", "m", "Total precipitation")),
    (SUM, ((0, 1, 53), GROUND, "sf", "kg m**-2", "Snowfall water equivalent")),
    (MAXIMUM, ((0, 2, 22), On::Height(10), "fg10", "m s**-1", "Time-maximum 10 metre wind gust")),
    (SUM, ((0, 4, 7), GROUND, "ssrd", "J m**-2", "Surface short-wave (solar) radiation downwards")),
    (SUM, ((0, 4, 9), GROUND, "ssr", "J m**-2", "Surface net short-wave (solar) radiation")),
    (SUM, ((0, 5, 3), GROUND, "strd", "J m**-2", "Surface long-wave (thermal) radiation downwards")),
    (SUM, ((0, 5, 5), GROUND, "str", "J m**-2", "Surface net long-wave (thermal) radiation")),
];
/// Numbers from here on mean what each centre says.
const FIRST_LOCAL: u8 = 192;
const ECMWF: u64 = 98;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Quantity {
    pub centre: u64,
    pub parameter: Parameter,
    pub surface: u8,
    pub level: f64,
    /// How it sums up a period, if it does.
    pub process: Option<u8>,
}

impl Quantity {
    /// Its name, units and long name. One that is not in the tables is named by its numbers, as in `p0_1_37`.
    pub fn described(&self) -> (String, &'static str, &'static str) {
        let fits = |(parameter, on, ..): &&Row| {
            let is_there = match *on {
                On::Any => true,
                On::Surface(surface) => self.surface == surface,
                // Some services have their screen at 1.5 m, which goes by the same names as 2 m.
                On::Height(2) if self.level == 1.5 => self.surface == ABOVE_GROUND,
                On::Height(metres) => self.surface == ABOVE_GROUND && self.level == f64::from(metres),
            };
            *parameter == self.parameter && is_there && (parameter.2 < FIRST_LOCAL || self.centre == ECMWF)
        };
        let of_period = OVER_A_PERIOD.iter().filter(|(process, _)| self.process == Some(*process)).map(|(_, row)| row);
        if let Some(&(_, _, name, units, long_name)) = of_period.into_iter().find(fits) {
            return (name.to_owned(), units, long_name);
        }
        let prefix = match self.process {
            Some(AVERAGE) => "avg_",
            Some(SUM) => "acc_",
            Some(MAXIMUM) => "max_",
            Some(MINIMUM) => "min_",
            _ => "",
        };
        let (discipline, category, number) = self.parameter;
        match AT_ONE_TIME.iter().find(fits) {
            // A sum over time has other units.
            Some(&(_, _, name, units, long_name)) => {
                (format!("{prefix}{name}"), if self.process == Some(SUM) { "" } else { units }, long_name)
            }
            None => (format!("{prefix}p{discipline}_{category}_{number}"), "", ""),
        }
    }

    /// The name of its dimension of levels, and its label there.
    pub fn level_label(&self, is_layer: bool) -> (String, f64) {
        let (name, label) = match self.surface {
            100 if is_layer => ("isobaric", self.level / 100.0),
            100 if self.level >= 100.0 => ("isobaricInhPa", self.level / 100.0),
            surface => match SURFACES.iter().find(|(own, _)| *own == surface) {
                Some((_, name)) => (*name, self.level),
                None => return (format!("level{surface}"), self.level),
            },
        };
        (format!("{name}{}", if is_layer { "Layer" } else { "" }), label)
    }
}

const SURFACES: [(u8, &str); 19] = [
    (1, "surface"),
    (2, "cloudBase"),
    (3, "cloudTop"),
    (4, "isothermZero"),
    (6, "maxWind"),
    (7, "tropopause"),
    (8, "nominalTop"),
    (10, "atmosphere"),
    (100, "isobaricInPa"),
    (101, "meanSea"),
    (102, "heightAboveSea"),
    (ABOVE_GROUND, "heightAboveGround"),
    (104, "sigma"),
    (105, "hybrid"),
    (106, "depthBelowLand"),
    (107, "theta"),
    (108, "pressureFromGround"),
    (150, "generalVertical"),
    (151, "soil"),
];

pub(super) fn level_units(dim: &str) -> &'static str {
    match dim.trim_end_matches("Layer") {
        "isobaricInhPa" | "isobaric" => "hPa",
        "isobaricInPa" | "pressureFromGround" => "Pa",
        "heightAboveSea" | "heightAboveGround" | "depthBelowLand" => "m",
        "theta" => "K",
        _ => "1",
    }
}
